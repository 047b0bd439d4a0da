#include "transport/tcp/dialer.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto between_starts = 100ms;
constexpr auto between_retries = 300ms;
/// A longer gap between calls means that this rank was busy, which says nothing about the host.
constexpr auto longest_attentive_gap = 1s;

}  // namespace

std::vector<Dialer::Route> Dialer::routes_to(const IpAddresses& addresses, std::uint16_t port) {
  // Hosts often share an address, such as a container bridge's. A refusal from this host's own
  // would say that the rank had left.
  IpAddresses elsewhere = addresses;
  if (addresses.size() > 1) std::erase_if(elsewhere, is_own);
  std::vector<Route> routes;
  for (const IpAddress& address : elsewhere.empty() ? addresses : elsewhere) {
    routes.emplace_back([address, port] { return start_connecting(address, port); });
  }
  return routes;
}

Dialer::Dialer(const std::vector<Route>& routes, const Secret& secret, const Greeting& greeting,
               std::chrono::milliseconds host_timeout)
    : secret_(secret), greeting_(greeting), host_timeout_(host_timeout) {
  for (const Route& route : routes) attempts_.push_back({route});
}

Dialer::Result Dialer::advance() {
  const auto now = Clock::now();
  if (now - std::exchange(last_advance_, now) > longest_attentive_gap) last_contact_ = now;
  const auto under_way = [](const Attempt& a) { return a.handshake && a.handshake->under_way(); };
  for (Attempt& attempt : attempts_) {
    if (attempt.handshake) advance(attempt);
    if (socket_) return Result::connected;
    if (!under_way(attempt)) continue;
    // Only one may go on, or the rank could end up with two connections for one purpose.
    for (Attempt& other : attempts_) {
      if (&other != &attempt) other.handshake.reset();
    }
  }
  if (std::ranges::none_of(attempts_, under_way)) start_next();

  const bool silent_too_long =
      host_timeout_ != 0ms && now - last_contact_ > longest_silence(host_timeout_);
  const bool all_given_up =
      std::ranges::all_of(attempts_, [](auto& a) { return a.outcome.has_value(); });
  return silent_too_long || all_given_up ? likeliest_failure() : Result::pending;
}

void Dialer::start_next() {
  for (std::size_t tried = 0; tried != attempts_.size() && Clock::now() >= next_start_; ++tried) {
    Attempt& attempt = attempts_[next_++ % attempts_.size()];
    if (attempt.handshake || Clock::now() < attempt.not_before) continue;
    Descriptor socket = attempt.route();
    if (!socket) {
      on_broken(attempt, errno);
      continue;
    }
    tune(socket, Traffic::control, host_timeout_);
    attempt.handshake = Handshake::as_client(std::move(socket), secret_, greeting_);
    next_start_ = Clock::now() + between_starts;
  }
}

void Dialer::advance(Attempt& attempt) {
  Handshake& handshake = *attempt.handshake;
  switch (handshake.advance()) {
    case Handshake::Step::pending:
      if (!is_connected(*handshake.socket())) return;
      last_contact_ = Clock::now();
      attempt.outcome.reset();
      return;
    case Handshake::Step::done: socket_ = handshake.socket(); return;
    case Handshake::Step::denied: give_up(attempt, Result::denied); break;
    case Handshake::Step::broken: on_broken(attempt, handshake.error()); break;
  }
  attempt.handshake.reset();
  if (attempt.outcome) next_start_ = {};
}

/// Anything but a refusal may pass, so that route is tried again.
void Dialer::on_broken(Attempt& attempt, int error_number) const {
  if (error_number == ECONNREFUSED) give_up(attempt, Result::refused);
  if (error_number == EMFILE || error_number == ENFILE) throw_errno("connect to another rank");
}

/// Rank 0 may start to listen while routes that lead nowhere are still being waited for.
void Dialer::give_up(Attempt& attempt, Result outcome) const {
  const bool early =
      outcome == Result::refused && greeting_.purpose == Greeting::Purpose::rendezvous;
  attempt.outcome = outcome;
  attempt.not_before = early ? Clock::now() + between_retries : Clock::time_point::max();
}

Dialer::Result Dialer::likeliest_failure() const {
  Result likeliest = Result::unreachable;
  for (const Attempt& attempt : attempts_) {
    likeliest = std::min(likeliest, attempt.outcome.value_or(likeliest));
  }
  return likeliest;
}

void Dialer::watch(Interests& interests) const {
  for (const Attempt& attempt : attempts_) {
    if (attempt.handshake) interests.push_back({attempt.handshake->socket()});
  }
}

}  // namespace uvcoll::detail
