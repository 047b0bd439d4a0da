// Rank 0's side of the rendezvous.

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>

#include "base/text.hpp"
#include "join/rendezvous/rendezvous.hpp"
#include "transport/tcp/authenticating_listener.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// After a refusal, ranks that come this much later still hear the reason.
constexpr auto lingering = 1s;

/// It holds a connection to every rank at once, and as many again may be proving themselves.
void make_room_for_descriptors(int world) {
  const rlim_t needed = (2 * static_cast<rlim_t>(world)) + 128;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = std::min(needed, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

class RendezvousServer {
 public:
  RendezvousServer(const JoiningRank& self, const RendezvousPoint& point, Descriptor local,
                   Descriptor network)
      : self_(self), point_(point), registrations_(static_cast<std::size_t>(self.world)) {
    make_room_for_descriptors(self.world);
    listeners_.emplace_back(std::move(local), point.secret, 0, self.world);
    if (network) listeners_.emplace_back(std::move(network), point.secret, 0, self.world);
    registrations_[0].host = {self.host, self.host_name};
  }

  RankSetup run() {
    await_all(&Registration::host, "did not come");
    const auto elsewhere = [this](const Registration& registration) {
      return std::get<0>(*registration.host) != self_.host;
    };
    const JobParameters parameters{new_job_id(), Secret::random(),
                                   std::ranges::any_of(registrations_, elsewhere)};
    tell_all(ItemKind::parameters, parameters);
    RankSetup setup = open_listeners(self_, point_, parameters);
    registrations_[0].listener = listener_of(self_, setup, reached_at_);
    await_all(&Registration::listener, "came, but did not go on");
    listeners_.clear();

    const DirectoryItem directory =
        parameters.spans_hosts != 0 ? compile_directory() : DirectoryItem();
    adopt_directory(setup, directory);
    tell_all(ItemKind::directory, directory);
    const auto unsent = [](const Client& client) { return !client.channel.flushed(); };
    while (std::ranges::any_of(clients_, unsent) && !self_.overdue()) run_once();
    return setup;
  }

 private:
  struct Registration {
    bool taken = false;
    std::optional<HostItem> host;
    std::optional<ListenerItem> listener;
  };

  struct Client {
    Channel channel;
    int rank;
  };

  template <class T>
  void await_all(std::optional<T> Registration::* item, std::string_view complaint) {
    while (true) {
      std::vector<int> missing;
      for (std::size_t rank = 0; rank != registrations_.size(); ++rank) {
        if (!(registrations_[rank].*item)) missing.push_back(static_cast<int>(rank));
      }
      if (!refusal_ && missing.empty()) return;
      if (!refusal_ && self_.overdue()) {
        refuse(true, fmt::format("{} of {} {} within {}{}", list_ranks(missing), self_.world,
                                 complaint, describe(self_.timeout), point_.advice));
      }
      if (refusal_ && Clock::now() >= lingers_until_) throw_refusal(*refusal_);
      run_once();
    }
  }

  void run_once() {
    Interests interests;
    for (const AuthenticatingListener& listener : listeners_) listener.watch(interests);
    for (const Client& client : clients_) client.channel.watch(interests);
    const auto ready = loop_.sleep(interests, 50ms);
    for (Client& client : clients_) {
      if (!is_among(ready, client.channel.socket())) continue;
      client.channel.flush();
      listen_to(client);
    }
    for (AuthenticatingListener& listener : listeners_) {
      for (const AuthenticatedSocket& accepted : listener.admit()) register_client(accepted);
    }
  }

  void register_client(const AuthenticatedSocket& accepted) {
    const Greeting& greeting = accepted.greeting;
    const int rank = greeting.from;
    if (greeting.version != protocol_version) {
      refuse(false,
             fmt::format("rank {} speaks protocol version {} and rank 0 speaks {}; build all "
                         "ranks with one release",
                         rank, greeting.version, protocol_version));
    } else if (greeting.world != self_.world || rank < 0 || rank >= self_.world) {
      refuse(false, fmt::format("rank {} has a world size of {}, but rank 0 has {}", rank,
                                greeting.world, self_.world));
    } else if (rank == 0 || std::exchange(registration_of(rank).taken, true)) {
      refuse(false, fmt::format("duplicate rank: two processes are both rank {}", rank));
    }
    tune(*accepted.socket, Traffic::control, self_.host_timeout);
    if (const auto address = own_address(*accepted.socket)) reached_at_.push_back(*address);
    Client& client = clients_.emplace_back(Client{Channel(accepted.socket), rank});
    if (refusal_) send_item(client.channel, ItemKind::refusal, *refusal_);
  }

  void listen_to(Client& client) {
    while (const auto frame = client.channel.receive()) {
      if (refusal_) continue;
      Registration& registration = registration_of(client.rank);
      if (registration.host) {
        registration.listener = item_in<ListenerItem>(*frame, ItemKind::listener);
      } else {
        registration.host = item_in<HostItem>(*frame, ItemKind::host);
      }
    }
    if (client.channel.ended() && !listeners_.empty()) {
      refuse(false, fmt::format("rank {} came, but was gone before the job began", client.rank));
    }
  }

  DirectoryItem compile_directory() {
    DirectoryItem directory;
    for (Registration& registration : registrations_) {
      // Ranks on this host have not used the network yet, but the others have shown the way here.
      IpAddresses& addresses = std::get<1>(*registration.listener);
      put_first(addresses, reached_at_);
      addresses.resize(std::min(addresses.size(), most_addresses));
      directory.emplace_back(*registration.host, *registration.listener);
    }
    return directory;
  }

  void refuse(bool timed_out, const std::string& reason) {
    if (refusal_) return;
    refusal_.emplace(timed_out, reason);
    lingers_until_ = Clock::now() + (timed_out ? 0s : lingering);
    tell_all(ItemKind::refusal, *refusal_);
  }

  template <class T>
  void tell_all(ItemKind item, const T& value) {
    for (Client& client : clients_) send_item(client.channel, item, value);
  }

  Registration& registration_of(int rank) { return registrations_[static_cast<std::size_t>(rank)]; }

  const JoiningRank& self_;
  const RendezvousPoint& point_;
  EventLoop loop_;
  std::list<AuthenticatingListener> listeners_;
  std::list<Client> clients_;
  std::vector<Registration> registrations_;
  IpAddresses reached_at_;
  std::optional<RefusalItem> refusal_;
  Clock::time_point lingers_until_;
};

}  // namespace

RankSetup serve_rendezvous(const JoiningRank& self, const RendezvousPoint& point,
                           Descriptor local_listener, Descriptor network_listener) {
  return RendezvousServer(self, point, std::move(local_listener), std::move(network_listener))
      .run();
}

}  // namespace uvcoll::detail
