#pragma once

// What travels on control channels.

#include <cstddef>
#include <cstdint>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "base/bytes.hpp"
#include "transport/control/local_socket.hpp"

namespace uvcoll::detail {

enum class FrameKind : std::uint8_t {
  hello,
  notice,
  pipe_offer,
  shm_offer,
  tcp_offer,
  goodbye,
  parcels,
  receipt,        // For a frame of parcels.
  courier_hello,  // Only parcels follow, and the end of the connection means nothing.
  tallies,        // Of the bytes that encrypted links have sent.
};

struct Hello {
  JobId job;
  std::uint64_t rank;
};

/// A notice that goes by way of others.
struct Parcel {
  int from;  // A rank, or the supervisor.
  int to;
  Encoded notice;  // If empty, `from` has left.
};

/// A frame holds any number of parcels, one after another.
void append_parcel(Encoded& frame, const Parcel& parcel);
/// Throws unless all are whole, and between members of a job of that size.
std::vector<Parcel> parcels_in(Bytes frame, int world);

/// The first byte of a notice that the job has failed: the one kind that all ranks must hear.
inline constexpr std::byte failure_mark{2};

inline bool is_failure(Bytes notice) { return !notice.empty() && notice[0] == failure_mark; }

/// How many parcels may wait for one rank. The rest are dropped, since questions are repeated.
inline std::size_t most_parcels(int world) { return 8 * static_cast<std::size_t>(world); }

}  // namespace uvcoll::detail
