#include "transport/tcp_exchange.hpp"

#include <algorithm>
#include <utility>

#include "transport/tcp_socket.hpp"

namespace uvcoll::detail {

TcpExchange::TcpExchange(Placement& placement, std::chrono::milliseconds host_timeout, Hooks hooks)
    : rank_(placement.rank),
      world_(placement.world),
      secret_(placement.secret),
      directory_(std::move(placement.directory)),
      host_timeout_(host_timeout),
      hooks_(std::move(hooks)) {
  if (placement.network_listener) {
    gates_.emplace_back(std::move(placement.network_listener), secret_, rank_, world_);
  }
}

bool TcpExchange::is_remote(int rank) const {
  return spans_hosts() && whereabouts(rank).host != whereabouts(rank_).host;
}

std::vector<int> TcpExchange::neighbours_of(int rank) const {
  std::vector<int> ranks;
  for (int other = 0; other != world_; ++other) {
    if (whereabouts(other).host == whereabouts(rank).host) ranks.push_back(other);
  }
  return ranks;
}

std::string TcpExchange::host_of(int rank) const {
  const Whereabouts& where = whereabouts(rank);
  return where.host_name + (where.addresses.empty() ? "" : " (" + where.addresses[0].text() + ")");
}

TcpExchange::Extension TcpExchange::extension_for(int peer) {
  if (is_remote(peer)) return {};
  if (!loopback_) {
    const Descriptor& listener =
        gates_.emplace_back(listen_on_loopback(), secret_, rank_, world_).listener();
    loopback_ = {*own_address(listener), own_port(listener)};
    wants_watching_ = true;
  }
  return *loopback_;
}

void TcpExchange::dial(int peer, Greeting::Purpose purpose, std::uint64_t group,
                       Extension extension) {
  const auto routes = is_remote(peer)
                          ? Dialer::routes_to(whereabouts(peer).addresses, whereabouts(peer).port)
                          : Dialer::routes_to({extension.address}, extension.port);
  dialers_.emplace_back(routes, secret_,
                        Greeting{protocol_version, rank_, peer, world_, purpose, group},
                        host_timeout_);
  wants_watching_ = true;
}

void TcpExchange::watch(Interests& interests) {
  for (const Gate& gate : gates_) gate.watch(interests);
  for (const Dialer& dialer : dialers_) dialer.watch(interests);
  wants_watching_ = false;
}

void TcpExchange::service() {
  for (Gate& gate : gates_) {
    for (const Proven& caller : gate.admit()) {
      const int peer = caller.greeting.from;
      if (peer >= 0 && peer < world_) connected(peer, caller);
    }
  }
  for (auto dialer = dialers_.begin(); dialer != dialers_.end();) {
    const Dialer::Result result = dialer->advance();
    if (result == Dialer::Result::pending) {
      ++dialer;
      continue;
    }
    const Proven made{dialer->greeting(), dialer->socket()};
    dialer = dialers_.erase(dialer);
    if (made.socket) {
      connected(made.greeting.to, made);
    } else {
      hooks_.on_failed(made.greeting, result);
    }
  }
}

void TcpExchange::connected(int peer, const Proven& proven) {
  const bool control = proven.greeting.purpose == Greeting::Purpose::control;
  tune(*proven.socket, control ? Traffic::control : Traffic::payload, host_timeout_);
  // The address that worked is the one to try first next time.
  if (const auto address = peer_address(*proven.socket); address && is_remote(peer)) {
    put_first(directory_[static_cast<std::size_t>(peer)].addresses, {*address});
  }
  hooks_.on_connected(peer, proven);
}

bool TcpExchange::busy() const {
  return !dialers_.empty() || std::ranges::any_of(gates_, &Gate::busy);
}

void TcpExchange::hang_up() {
  gates_.clear();
  dialers_.clear();
}

}  // namespace uvcoll::detail
