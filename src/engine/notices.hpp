#pragma once

// What ranks and their supervisor tell each other, apart from payload. Ranks are job-wide here.

#include <cstdint>
#include <string>
#include <uvcoll/detail/codec.hpp>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/signature.hpp"
#include "engine/failure.hpp"
#include "transport/network.hpp"

namespace uvcoll::detail {

/// "What are you doing?", from a rank that is stalled or from the supervisor.
struct Query {
  /// A `census` asks whether any rank is still at work.
  enum class Purpose : std::uint8_t { other, warning, census };

  std::uint64_t round = 0;  // Nonzero if every rank is being asked.
  GroupId group = 0;
  std::uint64_t sequence = 0;  // The collective that the asker is in, if any.
  Purpose purpose = Purpose::other;
};

/// Where a rank stands in the group that it was asked about.
struct GroupStatus {
  static constexpr int nobody = -1;

  bool closing = false;  // It will post nothing more.

  bool in_close = false;  // Every collective before its close has finished.
  std::uint64_t started = 0;
  std::uint64_t finished = 0;
  std::vector<Signature> calls;  // The latest that it remembers, up to the asker's.
  int blocked_on = nobody;       // Under `send_first`: it reads nothing until this rank does.
  std::uint64_t progress = 0;

  std::uint64_t messages_posted = 0;  // To the asker.
  // The first message from the asker that the receives posted so far may yet take.
  std::uint64_t first_wanted = UINT64_MAX;
};

struct Status {
  Query query;
  std::string doing;
  std::vector<int> waits_for;
  GroupStatus group;
  bool stalled = false;         // Otherwise its waits may be over by the time that they are read.
  bool is_stuck = false;        // It has closed, or has long been waiting with nothing else moving.
  std::vector<int> sends_to{};  // The ranks to which something is still on its way.
};

/// From a rank to its supervisor: it has called `init`.
struct Joined {
  bool encrypts = false;
  bool survives = false;
};

/// From the supervisor: this rank has gone without failing, which matters only if it is needed.
struct Departed {
  int rank = 0;
};

/// The sender has read this many more bytes of a group's collectives, from a shared link.
struct Credit {
  GroupId group = 0;
  std::uint64_t bytes = 0;
};

using Notice = std::variant<Query, Status, Failure, Joined, Departed, Credit>;

Encoded encode_notice(const Notice& notice);

/// Throws unless `bytes` are a notice whose ranks are all within `world`.
Notice decode_notice(Bytes bytes, int world);

}  // namespace uvcoll::detail
