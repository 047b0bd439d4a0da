#include "transport/tcp/dialer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "transport/tcp/interfaces.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto between_starts = 100ms;
constexpr auto between_retries = 300ms;
constexpr auto brief_try = 2s;
/// A longer gap between calls means that this rank was busy, which says nothing about the host.
constexpr auto longest_attentive_gap = 1s;

}  // namespace

std::vector<Dialer::Route> Dialer::routes_to(const IpAddresses& addresses, std::uint16_t port,
                                             const IpAddresses& sources,
                                             const std::optional<IpAddress>& proven) {
  // Hosts often share an address, such as a container bridge's. A refusal from this host's own
  // would say that the rank had left.
  IpAddresses elsewhere = addresses;
  if (addresses.size() > 1) std::erase_if(elsewhere, is_own);
  std::vector<Route> routes;
  for (const IpAddress& given : elsewhere.empty() ? addresses : elsewhere) {
    for (const IpAddress& address : on_each_link(given)) {
      routes.push_back({fmt::format("{} port {}", address.text(), port),
                        [address, port, source = closest_to(address, sources)] {
                          return start_connecting(address, port, source);
                        },
                        proven && address == *proven && address.link == proven->link});
    }
  }
  return routes;
}

Dialer::Route Dialer::route_to_unix_socket(std::string name, JobId id, int number, Users users) {
  return {std::move(name), [=] {
            Connection connection = connect_to(id, number, users);
            errno = connection.try_again ? EAGAIN : ECONNREFUSED;
            return std::move(connection.socket);
          }};
}

Dialer::Dialer(const std::vector<Route>& routes, const Credentials& credentials,
               const Greeting& greeting, std::chrono::milliseconds host_timeout)
    : credentials_(credentials), greeting_(greeting), host_timeout_(host_timeout) {
  for (const Route& route : routes) attempts_.push_back({route});
}

Dialer::Result Dialer::advance() {
  const auto now = Clock::now();
  if (now - std::exchange(last_advance_, now) > longest_attentive_gap) last_contact_ = now;
  const auto under_way = [](const Attempt& a) { return a.handshake && a.handshake->has_greeted(); };
  for (Attempt& attempt : attempts_) {
    if (attempt.handshake) advance(attempt);
    if (socket_.descriptor) return Result::connected;
    if (!under_way(attempt)) continue;
    // Only one may go on, or the rank could end up with two connections for one purpose.
    for (Attempt& other : attempts_) {
      if (&other != &attempt) other.handshake.reset();
    }
  }
  if (std::ranges::none_of(attempts_, under_way)) start_next();

  const auto silence = now - last_contact_;
  const bool silent_too_long = host_timeout_ != 0ms && (silence > longest_silence(host_timeout_) ||
                                                        (is_hurried_ && silence > brief_try));
  const bool all_given_up =
      std::ranges::all_of(attempts_, [](auto& a) { return a.outcome.has_value(); });
  const bool has_left = std::ranges::any_of(
      attempts_, [](auto& a) { return a.route.is_proven && a.outcome == Result::refused; });
  return silent_too_long || all_given_up || has_left ? likeliest_failure() : Result::pending;
}

void Dialer::start_next() {
  for (std::size_t tried = 0; tried != attempts_.size() && Clock::now() >= next_start_; ++tried) {
    Attempt& attempt = attempts_[next_++ % attempts_.size()];
    if (attempt.handshake || Clock::now() < attempt.not_before) continue;
    Descriptor socket = attempt.route.open();
    if (!socket) {
      on_broken(attempt, errno);
      continue;
    }
    tune(socket, Traffic::control, host_timeout_);
    attempt.handshake = Handshake::as_client(std::move(socket), credentials_, greeting_);
    next_start_ = Clock::now() + between_starts;
  }
}

void Dialer::advance(Attempt& attempt) {
  Handshake& handshake = *attempt.handshake;
  switch (handshake.advance()) {
    case Handshake::Step::pending:
      if (!handshake.is_connected()) return;
      last_contact_ = Clock::now();
      is_hurried_ = false;
      attempt.outcome.reset();
      return;
    case Handshake::Step::done: socket_ = handshake.socket(); return;
    case Handshake::Step::denied:
      on_turned_away(attempt, Result::denied,
                     "it has another secret, or bytes were changed on the way");
      break;
    case Handshake::Step::stranger:
      on_turned_away(attempt, Result::refused, "another job, release or program answers there");
      break;
    case Handshake::Step::disagrees:
      on_turned_away(attempt, Result::disagrees, "it disagrees on UVCOLL_ENCRYPT");
      break;
    case Handshake::Step::broken:
      // The kernel has by now waited out the whole silence.
      if (handshake.is_connected() && means_unreachable(errno)) {
        last_contact_ -= longest_silence(host_timeout_);
        errno = ETIMEDOUT;
      }
      // A listener that has just closed with this in its queue will refuse the next try.
      if (handshake.is_connected() && !std::exchange(attempt.has_been_reset, true))
        next_start_ = {};
      on_broken(attempt, errno);
      break;
  }
  attempt.handshake.reset();
  if (attempt.outcome) next_start_ = {};
}

/// Anything but a refusal may pass, so that route is tried again.
void Dialer::on_broken(Attempt& attempt, int error_number) const {
  attempt.reply = error_number == 0 ? "it hung up" : std::generic_category().message(error_number);
  errno = error_number;
  if (error_number == ECONNREFUSED) give_up(attempt, Result::refused);
  if (error_number == EMFILE || error_number == ENFILE) throw_errno("connect to another rank");
}

/// Only the second time is proof, since a damaged handshake looks the same.
void Dialer::on_turned_away(Attempt& attempt, Result outcome, std::string reply) const {
  attempt.reply = std::move(reply);
  if (std::exchange(attempt.has_been_turned_away, true)) give_up(attempt, outcome);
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
    if (attempt.handshake) attempt.handshake->watch(interests);
  }
}

bool Dialer::awaits_answer() const {
  return std::ranges::any_of(attempts_, &Attempt::is_connected);
}

std::string Dialer::report() const {
  std::vector<std::string> lines;
  lines.reserve(attempts_.size());
  for (const Attempt& attempt : attempts_) {
    lines.push_back(
        fmt::format("{}: {}", attempt.route.name,
                    attempt.is_connected() ? "connected, but no answer" : attempt.reply));
  }
  return fmt::format("{}", fmt::join(lines, "; "));
}

}  // namespace uvcoll::detail
