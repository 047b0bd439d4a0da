#include "join/rendezvous/rendezvous.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/join.hpp"
#include "join/rendezvous/client.hpp"
#include "join/rendezvous/server.hpp"
#include "join/wait.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// Decides where rank 0 listens, and how the others reach it.
class Meeting {
 public:
  Meeting(const RendezvousPoint& point, JoiningRank& self)
      : point_(point),
        self_(self),
        local_name_(Secret::hash_of({bytes_of(port()), bytes_of(self.host)}).first_bits()),
        advice_(fmt::format(" (rank 0 is at {}, port {})", host(), port())) {
    if (has_token()) self_.key = Secret::hash_of({text_bytes(point.token)});
    if (has_token() || on_one_host()) return;

    if (point.spread == Spread::several_hosts) refuse_without_token();
    // It works if all turn out to be on this host. If not, that should not take minutes to learn.
    advice_ += fmt::format(". {}", token_advice());
    if (!std::ranges::all_of(resolve(host()), &IpAddress::is_loopback)) {
      self_.timeout = std::min<std::chrono::milliseconds>(self_.timeout, 10s);
      self_.start_waiting();
    }
  }

  RankSetup serve() {
    Descriptor local = listen_locally();  // First, since its error can name a duplicate rank.
    RendezvousServer server(self_, advice_, std::move(local),
                            has_token() && !on_one_host() ? listen_remotely() : Descriptor());
    return join(self_, std::bind_front(&RendezvousServer::exchange, &server));
  }

  RankSetup attend() {
    RendezvousClient client(self_, reach_server());
    return join(self_, std::bind_front(&RendezvousClient::exchange, &client));
  }

 private:
  [[nodiscard]] const std::string& host() const { return point_.address.host; }
  [[nodiscard]] std::uint16_t port() const { return point_.address.port; }
  [[nodiscard]] bool has_token() const { return !point_.token.empty(); }

  /// A name that resolves to loopback here proves nothing: a host's own name often does.
  [[nodiscard]] bool on_one_host() const {
    if (point_.spread == Spread::one_host || host() == "localhost") return true;
    const std::optional<IpAddress> literal = IpAddress::parse(host());
    return literal && literal->is_loopback();
  }

  [[nodiscard]] std::string token_advice() const {
    return fmt::format("Ranks on several hosts need a secret that they share: {}",
                       point_.settings.token_advice);
  }

  [[noreturn]] void refuse_without_token() const {
    throw UsageError(fmt::format("rank {} will not listen beyond loopback without {}. {}",
                                 self_.rank, point_.settings.token, token_advice()));
  }

  [[nodiscard]] Descriptor listen_locally() const {
    JoiningRank caller = self_;
    caller.deadline = Clock::now() + 1s;
    do {
      if (Descriptor listener = try_to_listen_as(local_name_, 0)) return listener;
      // Greeting another rank 0 tells it too, before it can take this job's ranks for its own. If
      // none answers, a child that was just forked has yet to close an earlier rendezvous's socket.
    } while (dial(caller, {local_route()}).result == Dialer::Result::refused && !caller.overdue());
    throw MismatchError(
        fmt::format("duplicate rank: another process on this host is already rank 0 for port {}; "
                    "give each job its own {}",
                    port(), point_.settings.port));
  }

  [[nodiscard]] Descriptor listen_remotely() const {
    try {
      return listen_on_network(port(), "");
    } catch (const Error& error) {
      throw Error(fmt::format("rank 0 {}; choose another with {}", error.what(),
                              point_.settings.other_port));
    }
  }

  [[nodiscard]] Dialer::Route local_route() const {
    return [name = local_name_] {
      Connection connection = connect_to(name, 0);
      errno = connection.try_again ? EAGAIN : ECONNREFUSED;
      return std::move(connection.socket);
    };
  }

  /// Asked afresh for each try, since a name may resolve only once rank 0's host is up.
  [[nodiscard]] std::vector<Dialer::Route> routes() const {
    if (on_one_host()) return {local_route()};
    const IpAddresses addresses = resolve(host());
    const bool local = std::ranges::any_of(addresses, is_own);
    if (!has_token() && !local && !addresses.empty()) refuse_without_token();
    std::vector<Dialer::Route> routes;
    if (has_token()) routes = Dialer::routes_to(addresses, port());
    if (local) routes.insert(routes.begin(), local_route());
    return routes;
  }

  /// Ranks start in any order, so it keeps trying.
  [[nodiscard]] SharedDescriptor reach_server() const {
    for (Clock::duration pause = 100us; !self_.overdue();
         pause = std::min<Clock::duration>(2 * pause, 200ms)) {
      const auto [result, socket] = dial(self_, routes());
      if (socket) return socket;
      if (result == Dialer::Result::denied) {
        throw Error(
            fmt::format("rank {} and the rank 0 that it reached have different secrets; give every "
                        "rank the same {}, and each job a port of its own",
                        self_.rank, point_.settings.token));
      }
      wait_for({}, self_.time_left(pause));
    }
    throw TimeoutError(fmt::format("rank {} could not reach rank 0 within {}{}", self_.rank,
                                   describe(self_.timeout), advice_));
  }

  const RendezvousPoint& point_;
  JoiningRank& self_;
  JobId local_name_;    // Of rank 0's Unix socket.
  std::string advice_;  // For the error if ranks do not come.
};

}  // namespace

RankSetup join_at(const RendezvousPoint& point, JoiningRank& self) {
  self.check_interface();  // Now, and not only once all have come.
  if (self.world == 1) return {};
  Meeting meeting(point, self);
  return self.rank == 0 ? meeting.serve() : meeting.attend();
}

}  // namespace uvcoll::detail
