#include "transport/tcp/tcp_connector.hpp"

#include <algorithm>
#include <utility>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

TcpConnector::TcpConnector(RankSetup& setup, std::chrono::milliseconds host_timeout, Hooks hooks)
    : rank_(setup.rank),
      world_(setup.world),
      secret_(setup.secret),
      directory_(std::move(setup.directory)),
      host_timeout_(host_timeout),
      hooks_(std::move(hooks)) {
  if (setup.network_listener) {
    listeners_.emplace_back(std::move(setup.network_listener), secret_, rank_, world_);
  }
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
  if (!loopback_) {
    const Descriptor& listener =
        listeners_.emplace_back(listen_on_loopback(), secret_, rank_, world_).socket();
    loopback_ = {*own_address(listener), own_port(listener)};
    wants_watching_ = true;
  }
  return *loopback_;
}

void TcpConnector::dial(int peer, Greeting::Purpose purpose, std::uint64_t group,
                        Endpoint endpoint) {
  const auto routes = is_remote(peer)
                          ? Dialer::routes_to(address_of(peer).addresses, address_of(peer).port)
                          : Dialer::routes_to({endpoint.address}, endpoint.port);
  dialers_.emplace_back(routes, secret_,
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
      if (peer >= 0 && peer < world_) connected(peer, accepted);
    }
  }
  for (auto dialer = dialers_.begin(); dialer != dialers_.end();) {
    const Dialer::Result result = dialer->advance();
    if (result == Dialer::Result::pending) {
      ++dialer;
      continue;
    }
    const AuthenticatedSocket made{dialer->greeting(), dialer->socket()};
    dialer = dialers_.erase(dialer);
    if (made.socket) {
      connected(made.greeting.to, made);
    } else {
      hooks_.on_failed(made.greeting, result);
    }
  }
}

void TcpConnector::connected(int peer, const AuthenticatedSocket& connection) {
  const bool control = connection.greeting.purpose == Greeting::Purpose::control;
  tune(*connection.socket, control ? Traffic::control : Traffic::payload, host_timeout_);
  // The address that worked is the one to try first next time.
  if (const auto address = peer_address(*connection.socket); address && is_remote(peer)) {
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
