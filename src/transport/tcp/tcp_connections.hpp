#pragma once

#include <map>
#include <memory>
#include <set>
#include <uvcoll/detail/codec.hpp>

#include "base/clock.hpp"
#include "transport/network.hpp"
#include "transport/tcp/tcp_link.hpp"

namespace uvcoll::detail {

/// The connections behind a rank's TCP links, and what they tell of its peers.
class TcpConnections {
 public:
  /// Makes it, with no socket, on first use.
  const std::shared_ptr<TcpConnection>& of(const LinkId& link);
  /// Null if there is none.
  [[nodiscard]] TcpConnection* find(const LinkId& link) const;
  [[nodiscard]] bool empty() const noexcept { return all_.empty(); }
  void release(GroupId group) { erase_group(all_, group); }
  void clear() { all_.clear(); }

  /// Whether the peers' kernels have all that was written.
  [[nodiscard]] bool have_delivered() const;
  /// Whether something that `peer` wrote may still be on its way.
  [[nodiscard]] bool may_bring_more_from(int peer) const;
  /// The peers to which something is on its way.
  [[nodiscard]] std::set<int> destinations() const;

  /// For `peer`: how many bytes its encrypted connections should have brought it. Empty if it
  /// knows.
  Encoded tallies_for(int peer);
  void take_tallies(int peer, Bytes tallies) const;
  /// Throws a `ConnectionError` if bytes of a tally do not come.
  void check_for_loss(std::chrono::milliseconds host_timeout);

 private:
  std::map<LinkId, std::shared_ptr<TcpConnection>> all_;
};

}  // namespace uvcoll::detail
