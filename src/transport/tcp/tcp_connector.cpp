#include "transport/tcp/tcp_connector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "transport/network.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

TcpConnector::TcpConnector(RankSetup& setup, const Options& options, Hooks hooks)
    : rank_(setup.rank),
      world_(setup.world),
      credentials_{{setup.job}, setup.secret, options.encrypt},
      directory_(std::move(setup.directory)),
      own_addresses_(std::move(setup.own_addresses)),
      port_range_(options.port_range),
      host_timeout_(options.host_timeout),
      hooks_(std::move(hooks)) {
  // A firewall may refuse at one address only, and a job that cannot regroup must try them all.
  if (!options.survive) {
    for (PeerAddress& peer : directory_) peer.proven.reset();
  }
  if (setup.network_listener) {
    loopback_ = {*IpAddress::parse("127.0.0.1"), own_port(*setup.network_listener)};
    listeners_.emplace_back(std::move(setup.network_listener), credentials_, rank_, world_,
                            own_addresses_);
  } else if (options.transport == Transport::tcp && port_range_.first != 0 && world_ > 1) {
    listen_on_loopback();  // Now, so that a range that is too small fails no call.
  }
}

void TcpConnector::listen_on_loopback() {
  const SharedDescriptor listener =
      share(listen_for_ranks(ListenOn::loopback, port_range_, static_cast<std::size_t>(rank_),
                             static_cast<std::size_t>(world_)));
  listeners_.emplace_back(listener, credentials_, rank_, world_);
  loopback_ = {*own_address(*listener), own_port(*listener)};
  wants_watching_ = true;
}

bool TcpConnector::is_remote(int rank) const {
  return spans_hosts() && address_of(rank).host != address_of(rank_).host;
}

std::string TcpConnector::describe_host_of(int rank) const {
  const PeerAddress& peer = address_of(rank);
  std::string text = "host " + peer.host_name;
  if (!peer.addresses.empty()) text += " (" + peer.addresses[0].text() + ")";
  for (int other = 0, listed = 0; other != world_; ++other) {
    if (address_of(other).host != peer.host) continue;
    text += (listed++ == 0 ? ", with rank " : ", rank ") + std::to_string(other);
  }
  return text;
}

TcpConnector::Endpoint TcpConnector::endpoint_for(int peer) {
  if (is_remote(peer)) return {};
  if (!loopback_) listen_on_loopback();
  return *loopback_;
}

void TcpConnector::dial(int peer, Greeting::Purpose purpose, std::uint64_t group,
                        Endpoint endpoint) {
  const auto routes = is_remote(peer)
                          ? Dialer::routes_to(address_of(peer).addresses, address_of(peer).port,
                                              own_addresses_, address_of(peer).proven)
                          : Dialer::routes_to({endpoint.address}, endpoint.port);
  dialers_.emplace_back(routes, credentials_,
                        Greeting{protocol_version, rank_, peer, world_, purpose, group},
                        host_timeout_);
  wants_watching_ = true;
}

void TcpConnector::watch(Interests& interests) {
  for (const AuthenticatingListener& listener : listeners_) listener.watch(interests);
  for (const Dialer& dialer : dialers_) dialer.watch(interests);
  wants_watching_ = false;
}

void TcpConnector::service() {
  for (AuthenticatingListener& listener : listeners_) {
    for (const AuthenticatedSocket& accepted : listener.admit()) {
      const int peer = accepted.greeting.from;
      // A probe is left over from joining.
      if (accepted.greeting.purpose == Greeting::Purpose::probe) continue;
      if (peer >= 0 && peer < world_) connected(peer, accepted);
    }
  }
  for (auto dialer = dialers_.begin(); dialer != dialers_.end();) {
    // Taken out first, so that one that throws is over.
    std::list<Dialer> taken;
    const auto next = std::next(dialer);
    taken.splice(taken.end(), dialers_, std::exchange(dialer, next));
    if (!advance(taken.front())) dialers_.splice(next, taken);
  }
}

/// True once it has ended, one way or another.
bool TcpConnector::advance(Dialer& dialer) {
  const int peer = dialer.greeting().to;
  switch (const Dialer::Result result = dialer.advance()) {
    case Dialer::Result::pending: return false;
    case Dialer::Result::connected: connected(peer, {dialer.greeting(), dialer.socket()}); break;
    case Dialer::Result::refused:
    case Dialer::Result::unreachable: hooks_.on_failed(dialer.greeting(), result); break;
    case Dialer::Result::disagrees:
    case Dialer::Result::denied:
      throw ConnectionError(peer, fmt::format("rank {} could not connect to rank {} at {}", rank_,
                                              peer, dialer.report()));
  }
  return true;
}

void TcpConnector::connected(int peer, const AuthenticatedSocket& connection) {
  const bool control = connection.greeting.purpose == Greeting::Purpose::control;
  tune(*connection.socket.descriptor, control ? Traffic::control : Traffic::payload, host_timeout_);
  // The address that worked is the one to try first next time.
  if (const auto address = peer_address(*connection.socket.descriptor);
      address && is_remote(peer)) {
    put_first(directory_[static_cast<std::size_t>(peer)].addresses, {*address});
  }
  hooks_.on_connected(peer, connection);
}

bool TcpConnector::busy() const {
  return !dialers_.empty() || std::ranges::any_of(listeners_, &AuthenticatingListener::busy);
}

void TcpConnector::shut_down() {
  listeners_.clear();
  dialers_.clear();
}

}  // namespace uvcoll::detail
