#include "join/rendezvous/rendezvous.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <system_error>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/join.hpp"
#include "join/rendezvous/client.hpp"
#include "join/rendezvous/server.hpp"
#include "join/wait.hpp"
#include "transport/tcp/dialer.hpp"
#include "transport/tcp/interfaces.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// For the rank 0 of a job that has just been killed, or a passing connection, to give a port up.
constexpr auto time_for_port = 2s;

Dialer::Result run_dialer(Dialer& dialer, const KeepsWaiting& keeps_waiting) {
  Dialer::Result result = dialer.advance();
  for (; result == Dialer::Result::pending && keeps_waiting(); result = dialer.advance()) {
    Interests interests;
    dialer.watch(interests);
    wait_for(interests, 20ms);
  }
  return result;
}

/// Decides where rank 0 listens, and how the others reach it.
class Meeting {
 public:
  Meeting(const RendezvousPoint& point, JoiningRank& self)
      : point_(point), self_(self), on_one_host_(is_known_to_be_on_one_host()) {
    if (has_token()) self_.key = Secret::hash_of({text_bytes(point.token)});
    // The texts are not for others to read, whether or not the job's payloads are.
    credentials_ = {point.identity, self_.key, true};
    if (has_token() || on_one_host_) return;

    if (point.spread == Spread::several_hosts) refuse_without_token();
    // It works if all turn out to be on this host. If not, that should not take minutes to learn.
    if (!std::ranges::all_of(look_up_host().addresses, &IpAddress::is_loopback)) {
      self_.timer.shorten_to(10s);
    }
  }

  RankSetup serve() {
    std::vector<Descriptor> listeners;
    listeners.push_back(listen_locally());  // First, since its error can name a duplicate rank.
    if (has_token()) listeners.push_back(try_to_listen_as(shared_name(), 0));
    if (has_token() && !on_one_host_) listeners.push_back(listen_remotely());
    std::erase_if(listeners, std::logical_not());
    RendezvousServer server(self_, credentials_, std::move(listeners), advice());
    return join(self_, std::bind_front(&RendezvousServer::exchange, &server));
  }

  RankSetup attend() {
    RendezvousClient client(self_, reach_server());
    return join(self_, std::bind_front(&RendezvousClient::exchange, &client));
  }

 private:
  [[nodiscard]] const std::string& host() const { return point_.host; }
  [[nodiscard]] std::uint16_t port() const { return point_.ports.front(); }
  [[nodiscard]] bool has_token() const { return !point_.token.empty(); }

  /// A name that resolves to loopback here proves nothing: a host's own name often does.
  [[nodiscard]] bool names_loopback() const {
    const std::optional<IpAddress> literal = IpAddress::parse(host());
    return host() == "localhost" || (literal && literal->is_loopback());
  }

  /// Launchers tell rank 0's host "localhost", and the other hosts its real address.
  [[nodiscard]] bool is_known_to_be_on_one_host() const {
    if (point_.spread == Spread::one_host) return true;
    if (!names_loopback()) return false;
    const std::string& interface = self_.interface.wanted;
    const bool uses_network = !interface.empty() && !choose_addresses(interface)[0].is_loopback();
    return !has_token() || (point_.spread != Spread::several_hosts && !uses_network);
  }

  // Rank 0's Unix sockets. One is for its own user on a host of its name. The other is for whoever
  // shares its network and its token, as the containers of a pod do.

  [[nodiscard]] JobId local_name() const {
    return Secret::hash_of({bytes_of(port()), bytes_of(self_.host), bytes_of(point_.identity)})
        .first_bits();
  }
  [[nodiscard]] JobId shared_name() const {
    return Secret::hash_of({bytes_of(port()), bytes_of(self_.key), bytes_of(point_.identity.job)})
        .first_bits();
  }
  [[nodiscard]] Dialer::Route local_route() const {
    return Dialer::route_to_unix_socket("this host's Unix socket", local_name(), 0, Users::own);
  }

  [[nodiscard]] std::string token_advice() const {
    return fmt::format(
        "Ranks on several hosts, or of several users, need a secret that they share: {}",
        point_.settings.token_advice);
  }

  /// For when the ranks do not meet.
  [[nodiscard]] std::string advice() const {
    std::string text = fmt::format(" (rank 0 is at {}, port {})", host(), port());
    if (!port_trouble_.empty()) text += ". Only ranks on its host can come: it " + port_trouble_;
    // Only for an address in numbers, since looking a name up could keep rank 0 from its callers.
    const std::optional<IpAddress> literal = IpAddress::parse(host());
    if (self_.rank == 0 && !on_one_host_ && literal && !is_own(*literal)) {
      text +=
          ". That is no address of this host's, so unless it is forwarded here, either it is wrong "
          "or this process should not be rank 0";
    }
    if (on_one_host_ && point_.spread != Spread::one_host) {
      text += fmt::format(
          ". That address means a job on one host, so {}",
          self_.rank != 0 ? "if rank 0 is on another, give this rank that host's address"
                          : fmt::format("rank 0 does not listen on the network; for several, {}",
                                        point_.settings.several_hosts));
    }
    if (!point_.identity_source.empty()) {
      text += fmt::format(
          ". Only ranks of one job meet, and this one has {}; UVCOLL_JOB_ID takes "
          "the place of that",
          point_.identity_source);
    }
    if (!has_token() && point_.spread != Spread::one_host) text += ". " + token_advice();
    return text;
  }

  [[noreturn]] void refuse_without_token() const {
    throw UsageError(fmt::format("rank {} will not listen beyond loopback without {}. {}",
                                 self_.rank, point_.settings.token, token_advice()));
  }

  [[nodiscard]] Dialer dialer_for(const std::vector<Dialer::Route>& routes) const {
    return {routes,
            credentials_,
            {.from = self_.rank, .world = self_.world},
            self_.options.host_timeout};
  }

  [[nodiscard]] Descriptor listen_locally() const {
    const auto in_time = [give_up = Clock::now() + 1s] { return Clock::now() < give_up; };
    const auto nobody_answers = [&] {
      Dialer dialer = dialer_for({local_route()});
      return run_dialer(dialer, in_time) == Dialer::Result::refused;
    };
    do {
      if (Descriptor listener = try_to_listen_as(local_name(), 0)) return listener;
      // Greeting another rank 0 tells it too, before it can take this job's ranks for its own. If
      // none answers, a child that was just forked has yet to close an earlier rendezvous's socket.
    } while (nobody_answers() && in_time());
    throw MismatchError(
        fmt::format("duplicate rank: another process on this host is already rank 0 for port {}; "
                    "give each job its own {}",
                    port(), point_.settings.port));
  }

  /// Empty if it cannot, but the ranks may all be on this host.
  Descriptor listen_remotely() {
    int error = 0;
    for (Stopwatch waited;; wait_for({}, 20ms)) {
      for (const std::uint16_t candidate : point_.ports) {
        if (Descriptor listener = try_to_listen_on_network(candidate)) return listener;
        error = errno;
      }
      if (error != EADDRINUSE || names_loopback() || waited.read() >= time_for_port) break;
    }
    port_trouble_ =
        fmt::format("could not listen on TCP port {}: {}; choose another with {}", port(),
                    std::generic_category().message(error), point_.settings.other_port);
    if (names_loopback()) return {};
    throw Error("rank 0 " + port_trouble_);
  }

  Resolution look_up_host() {
    if (const auto literal = IpAddress::parse(host())) return {{*literal}, {}};
    Resolution found;
    self_.timer.during(fmt::format("the address of rank 0's host, {}, and no name server has "
                                   "answered yet",
                                   host()),
                       [&] { found = resolve(host()); });
    return found;
  }

  std::vector<Dialer::Route> routes_to(const IpAddresses& addresses) const {
    const bool local = on_one_host_ || std::ranges::any_of(addresses, is_own);
    if (!has_token() && !local && !addresses.empty()) refuse_without_token();
    std::vector<Dialer::Route> routes;
    if (local) routes.push_back(local_route());
    if (!has_token()) return routes;
    if (local) {
      routes.push_back(Dialer::route_to_unix_socket("its containers' Unix socket", shared_name(), 0,
                                                    Users::any));
    }
    for (const std::uint16_t candidate : point_.ports) {
      std::ranges::move(Dialer::routes_to(addresses, candidate), std::back_inserter(routes));
    }
    return routes;
  }

  /// Ranks start in any order, so it keeps trying. It looks the name up afresh each time, since
  /// that may work only once rank 0's host is up.
  Socket reach_server() {
    std::string tried;
    const auto explain = [&] { return fmt::format("rank 0{}. It has tried {}", advice(), tried); };
    for (Clock::duration pause = 100us;; pause = std::min<Clock::duration>(2 * pause, 200ms)) {
      const auto [addresses, error] = on_one_host_ ? Resolution() : look_up_host();
      Dialer dialer = dialer_for(routes_to(addresses));
      const Dialer::Result result = run_dialer(dialer, [&, began = Clock::now()] {
        // A try that has only just begun has nothing new to tell.
        if (tried.empty() || Clock::now() - began > 1s) tried = dialer.report();
        return self_.timer.keeps_waiting(explain);
      });
      if (result == Dialer::Result::connected) return dialer.socket();
      if (result == Dialer::Result::denied) {
        throw Error(
            fmt::format("rank {} and the rank 0 that it reached have different secrets; give every "
                        "rank the same {}, and each job a port of its own",
                        self_.rank, point_.settings.token));
      }
      if (result != Dialer::Result::pending) tried = dialer.report();
      if (!error.empty()) tried = fmt::format("to resolve the name \"{}\": {}", host(), error);
      if (!self_.timer.keeps_waiting(explain)) break;
      wait_for({}, pause);
    }
    throw TimeoutError(fmt::format("rank {} could not reach rank 0 within {}{}. It has tried {}",
                                   self_.rank, describe(self_.timer.limit()), advice(), tried));
  }

  const RendezvousPoint& point_;
  JoiningRank& self_;
  bool on_one_host_;
  Credentials credentials_;
  std::string port_trouble_;
};

}  // namespace

RankSetup join_at(const RendezvousPoint& point, JoiningRank& self) {
  self.check_interface();  // Now, and not only once all have come.
  if (self.world == 1) return {};
  Meeting meeting(point, self);
  return self.rank == 0 ? meeting.serve() : meeting.attend();
}

}  // namespace uvcoll::detail
