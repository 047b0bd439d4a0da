#include "transport/tcp/tcp_connections.hpp"

#include <algorithm>
#include <utility>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

const std::shared_ptr<TcpConnection>& TcpConnections::of(const LinkId& link) {
  auto& connection = all_[link];
  if (!connection) connection = std::make_shared<TcpConnection>();
  return connection;
}

TcpConnection* TcpConnections::find(const LinkId& link) const {
  const auto known = all_.find(link);
  return known == all_.end() ? nullptr : known->second.get();
}

bool TcpConnections::have_delivered() const {
  return std::ranges::all_of(all_, [](const auto& entry) {
    const SharedDescriptor& socket = entry.second->socket.descriptor;
    return !socket || entry.second->blocked || is_acknowledged(*socket);
  });
}

bool TcpConnections::may_bring_more_from(int peer) const {
  return std::ranges::any_of(all_, [peer](const auto& entry) {
    const SharedDescriptor& socket = entry.second->socket.descriptor;
    return entry.first.peer == peer && socket && !has_hung_up(*socket);
  });
}

std::set<int> TcpConnections::destinations() const {
  std::set<int> peers;
  for (const auto& [link, connection] : all_) {
    const SharedDescriptor& socket = connection->socket.descriptor;
    if (!connection->blocked && (!socket || is_in_transit(*socket))) peers.insert(link.peer);
  }
  return peers;
}

Encoded TcpConnections::tallies_for(int peer) {
  Encoded tallies;
  for (const auto& [link, connection] : all_) {
    const auto& [socket, tls] = connection->socket;
    if (link.peer != peer || !tls || tls->bytes_sent() == connection->bytes_told) continue;
    if (tls->has_unsent() || !is_acknowledged(*socket)) continue;
    connection->bytes_told = tls->bytes_sent();
    encode(tallies, std::tuple(link.group, link.lane, connection->bytes_told));
  }
  return tallies;
}

void TcpConnections::take_tallies(int peer, Bytes tallies) const {
  for (Reader in(tallies); !in.done();) {
    const auto [group, lane, bytes] = decode<std::tuple<GroupId, Lane, std::uint64_t>>(in);
    const TcpConnection* connection = find({group, lane, peer});
    if (connection != nullptr && connection->socket.tls) connection->socket.tls->expect(bytes);
  }
}

void TcpConnections::check_for_loss(std::chrono::milliseconds host_timeout) {
  for (const auto& [link, connection] : all_) {
    if (connection->socket.tls && !connection->ended) {
      connection->socket.tls->check_for_loss(host_timeout);
    }
  }
}

}  // namespace uvcoll::detail
