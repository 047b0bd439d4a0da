#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <uvcoll/errors.hpp>
#include <vector>

#include "base/byte_stream.hpp"
#include "base/shared_memory.hpp"

namespace uvcoll::detail {

using GroupId = std::uint64_t;

/// Messages have links of their own, so that neither they nor collectives hold up the other. A
/// `board` is no link, but can be waited for like one.
enum class Lane : std::uint8_t { collectives, messages, board };

struct LinkId {
  GroupId group;
  Lane lane;
  int peer;  // Numbered as in the whole job, like every rank in this interface.

  friend auto operator<=>(const LinkId&, const LinkId&) = default;
};

/// Takes a group's links out of a map.
template <class ByLink>
void erase_group(ByLink& entries, GroupId group) {
  auto entry = entries.lower_bound({group, Lane::collectives, 0});
  while (entry != entries.end() && entry->first.group == group) entry = entries.erase(entry);
}

struct LinkWait {
  LinkId link;
  WaitFor what;
};

/// A connection to that rank has failed in a way that only this end may know of.
class ConnectionError : public PeerError {
 public:
  using PeerError::PeerError;
};

/// All that a rank needs from the outside world. The simulator has its own.
class Network {
 public:
  /// The address of a notice for whoever makes sure that all ranks hear it.
  static constexpr int supervisor = -1;

  /// Makes the link on first use.
  virtual StreamWriter& writer(const LinkId& link) = 0;
  /// Null until the peer has made the link.
  virtual StreamReader* reader(const LinkId& link) = 0;
  virtual void release(GroupId group) = 0;
  /// Stops every peer from reading this rank's memory, for good: the job has failed.
  virtual void cancel_zero_copy() = 0;

  /// Null if this rank shares none.
  virtual SharedMemory* shared_memory() { return nullptr; }
  /// Whether two ranks, on this host or another, pass their collectives through shared memory.
  [[nodiscard]] virtual bool share_memory(int /*rank*/, int /*other*/) const { return false; }
  [[nodiscard]] virtual bool is_remote(int /*rank*/) const { return false; }

  /// Sends a small notice, which is always read whatever the rank is doing. It arrives after every
  /// link that was made before it.
  virtual void send_notice(int rank, Bytes notice) = 0;
  /// Whether this rank has left many notices unanswered.
  [[nodiscard]] virtual bool backed_up(int rank) const = 0;

  /// How long what a rank has written may take to show. Until then, silence proves nothing.
  [[nodiscard]] virtual std::chrono::milliseconds delivery_time() const { return {}; }
  /// The ranks to which something that this one sent is still on its way.
  [[nodiscard]] virtual std::vector<int> destinations() const { return {}; }
  /// How much of a group's collectives may be unread, on a link that groups share.
  [[nodiscard]] virtual std::size_t shared_link_window() const { return 8 * MiB; }
  /// Whether the link has failed in a way that its peer may not even know of.
  [[nodiscard]] virtual bool is_broken(const LinkWait& /*wait*/) const { return false; }

 protected:
  ~Network() = default;
};

}  // namespace uvcoll::detail
