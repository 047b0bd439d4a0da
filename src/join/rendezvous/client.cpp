// Every other rank's side of the rendezvous.

#include <fmt/format.h>

#include <cerrno>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/rendezvous/rendezvous.hpp"
#include "transport/tcp/dialer.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

class RendezvousClient {
 public:
  RendezvousClient(const JoiningRank& self, const RendezvousPoint& point)
      : self_(self), point_(point) {}

  RankSetup run(const std::function<ServerAddress()>& server_address) {
    channel_.attach(reach_server(server_address));
    // Rank 0 was there by now, so its own limit will end first, and it knows who is missing.
    self_.start_waiting(2s);

    send_item(channel_, ItemKind::host, HostItem(self_.host, self_.host_name));
    RankSetup setup = open_listeners(self_, point_, await<JobParameters>(ItemKind::parameters));
    IpAddresses proven;
    if (const auto address = own_address(*channel_.socket())) proven.push_back(*address);
    send_item(channel_, ItemKind::listener, listener_of(self_, setup, proven));
    adopt_directory(setup, await<DirectoryItem>(ItemKind::directory));
    return setup;
  }

 private:
  /// Ranks start in any order, so it keeps trying.
  SharedDescriptor reach_server(const std::function<ServerAddress()>& server_address) {
    for (auto pause = 1ms; !self_.overdue(); pause = std::min(2 * pause, 200ms)) {
      Dialer dialer(routes_for(server_address()), point_.secret,
                    {.from = self_.rank, .world = self_.world}, self_.host_timeout);
      const Dialer::Result result = complete(dialer);
      if (result == Dialer::Result::connected) return dialer.socket();
      if (result == Dialer::Result::denied) {
        throw Error(
            fmt::format("init: rank {} and the rank 0 that it reached have different secrets; "
                        "give every rank the same UVCOLL_TOKEN, and each job a port of its own",
                        self_.rank));
      }
      loop_.sleep({}, self_.time_left(pause));
    }
    throw_refusal({true, fmt::format("rank {} could not reach rank 0 within {}{}", self_.rank,
                                     describe(self_.timeout), point_.advice)});
  }

  [[nodiscard]] std::vector<Dialer::Route> routes_for(const ServerAddress& server_address) const {
    std::vector<Dialer::Route> routes =
        Dialer::routes_to(server_address.addresses, server_address.port);
    if (server_address.is_local) {
      routes.emplace(routes.begin(), [name = point_.local_name] {
        Connection connection = connect_to(name, 0);
        errno = connection.try_again ? EAGAIN : ECONNREFUSED;
        return std::move(connection.socket);
      });
    }
    return routes;
  }

  Dialer::Result complete(Dialer& dialer) {
    Dialer::Result result = dialer.advance();
    for (; result == Dialer::Result::pending && !self_.overdue(); result = dialer.advance()) {
      Interests interests;
      dialer.watch(interests);
      loop_.sleep(interests, self_.time_left(20ms));
    }
    return result;
  }

  template <class T>
  T await(ItemKind item) {
    while (true) {
      channel_.flush();
      if (const auto frame = channel_.receive()) {
        if (frame->kind != static_cast<std::uint8_t>(ItemKind::refusal))
          return item_in<T>(*frame, item);
        throw_refusal(item_in<RefusalItem>(*frame, ItemKind::refusal));
      }
      if (channel_.ended()) throw PeerError(0, "init: rank 0 was gone before the job began");
      if (self_.overdue()) throw_refusal({true, "rank 0 was reached, but has stopped answering"});
      Interests interests;
      channel_.watch(interests);
      loop_.sleep(interests, self_.time_left(1s));
    }
  }

  JoiningRank self_;
  const RendezvousPoint& point_;
  EventLoop loop_;
  Channel channel_;
};

}  // namespace

RankSetup join_rendezvous(const JoiningRank& self, const RendezvousPoint& point,
                          const std::function<ServerAddress()>& server_address) {
  return RendezvousClient(self, point).run(server_address);
}

}  // namespace uvcoll::detail
