// Rank 0's side of the rendezvous.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <uvcoll/errors.hpp>

#include "launch/cluster/rendezvous.hpp"
#include "loop/engine/status_table.hpp"
#include "transport/gate.hpp"
#include "transport/tcp_socket.hpp"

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

class Organizer {
 public:
  Organizer(const Attendee& self, const Venue& venue, Descriptor local, Descriptor network)
      : self_(self), venue_(venue), seats_(static_cast<std::size_t>(self.world)) {
    make_room_for_descriptors(self.world);
    gates_.emplace_back(std::move(local), venue.secret, 0, self.world);
    if (network) gates_.emplace_back(std::move(network), venue.secret, 0, self.world);
    seats_[0].host = {self.host, self.host_name};
  }

  Placement run() {
    await_all(&Seat::host, "did not come");
    const auto elsewhere = [this](const Seat& seat) {
      return std::get<0>(*seat.host) != self_.host;
    };
    const Agenda agenda{new_job_id(), Secret::random(), std::ranges::any_of(seats_, elsewhere)};
    tell_all(Item::agenda, agenda);
    Placement placement = take_seat(self_, venue_, agenda);
    seats_[0].card = card_of(self_, placement, reached_at_);
    await_all(&Seat::card, "came, but did not go on");
    gates_.clear();

    const DirectoryItem directory = agenda.spans_hosts != 0 ? compile_directory() : DirectoryItem();
    adopt_directory(placement, directory);
    tell_all(Item::directory, directory);
    const auto unsent = [](const Guest& guest) { return !guest.channel.flushed(); };
    while (std::ranges::any_of(guests_, unsent) && !self_.overdue()) turn();
    return placement;
  }

 private:
  struct Seat {
    bool taken = false;
    std::optional<HostItem> host;
    std::optional<CardItem> card;
  };

  struct Guest {
    Channel channel;
    int rank;
  };

  template <class T>
  void await_all(std::optional<T> Seat::* item, std::string_view complaint) {
    while (true) {
      std::vector<int> missing;
      for (std::size_t rank = 0; rank != seats_.size(); ++rank) {
        if (!(seats_[rank].*item)) missing.push_back(static_cast<int>(rank));
      }
      if (!refusal_ && missing.empty()) return;
      if (!refusal_ && self_.overdue()) {
        refuse(true, fmt::format("{} of {} {} within {}{}", list_ranks(missing), self_.world,
                                 complaint, describe(self_.patience), venue_.advice));
      }
      if (refusal_ && Clock::now() >= lingers_until_) throw_refusal(*refusal_);
      turn();
    }
  }

  void turn() {
    Interests interests;
    for (const Gate& gate : gates_) gate.watch(interests);
    for (const Guest& guest : guests_) guest.channel.watch(interests);
    const auto ready = loop_.sleep(interests, 50ms);
    for (Guest& guest : guests_) {
      if (!is_among(ready, guest.channel.socket())) continue;
      guest.channel.flush();
      listen_to(guest);
    }
    for (Gate& gate : gates_) {
      for (const Proven& caller : gate.admit()) welcome(caller);
    }
  }

  void welcome(const Proven& caller) {
    const Greeting& greeting = caller.greeting;
    const int rank = greeting.from;
    if (greeting.version != protocol_version) {
      refuse(false,
             fmt::format("rank {} speaks protocol version {} and rank 0 speaks {}; build all "
                         "ranks with one release",
                         rank, greeting.version, protocol_version));
    } else if (greeting.world != self_.world || rank < 0 || rank >= self_.world) {
      refuse(false, fmt::format("rank {} has a world size of {}, but rank 0 has {}", rank,
                                greeting.world, self_.world));
    } else if (rank == 0 || std::exchange(seat_of(rank).taken, true)) {
      refuse(false, fmt::format("duplicate rank: two processes are both rank {}", rank));
    }
    tune(*caller.socket, Traffic::control, self_.host_timeout);
    if (const auto address = own_address(*caller.socket)) reached_at_.push_back(*address);
    Guest& guest = guests_.emplace_back(Guest{Channel({}), rank});
    guest.channel.attach(caller.socket);
    if (refusal_) send_item(guest.channel, Item::refusal, *refusal_);
  }

  void listen_to(Guest& guest) {
    while (const auto frame = guest.channel.receive()) {
      if (refusal_) continue;
      Seat& seat = seat_of(guest.rank);
      if (seat.host) {
        seat.card = item_in<CardItem>(*frame, Item::card);
      } else {
        seat.host = item_in<HostItem>(*frame, Item::host);
      }
    }
    if (guest.channel.ended() && !gates_.empty()) {
      refuse(false, fmt::format("rank {} came, but was gone before the job began", guest.rank));
    }
  }

  DirectoryItem compile_directory() {
    DirectoryItem directory;
    for (Seat& seat : seats_) {
      // Ranks on this host have not used the network yet, but the others have shown the way here.
      IpAddresses& addresses = std::get<1>(*seat.card);
      put_first(addresses, reached_at_);
      addresses.resize(std::min(addresses.size(), most_addresses));
      directory.emplace_back(*seat.host, *seat.card);
    }
    return directory;
  }

  void refuse(bool timed_out, const std::string& reason) {
    if (refusal_) return;
    refusal_.emplace(timed_out, reason);
    lingers_until_ = Clock::now() + (timed_out ? 0s : lingering);
    tell_all(Item::refusal, *refusal_);
  }

  template <class T>
  void tell_all(Item item, const T& value) {
    for (Guest& guest : guests_) send_item(guest.channel, item, value);
  }

  Seat& seat_of(int rank) { return seats_[static_cast<std::size_t>(rank)]; }

  const Attendee& self_;
  const Venue& venue_;
  EventLoop loop_;
  std::list<Gate> gates_;
  std::list<Guest> guests_;
  std::vector<Seat> seats_;
  IpAddresses reached_at_;
  std::optional<RefusalItem> refusal_;
  Clock::time_point lingers_until_;
};

}  // namespace

Placement organize(const Attendee& self, const Venue& venue, Descriptor local_listener,
                   Descriptor network_listener) {
  return Organizer(self, venue, std::move(local_listener), std::move(network_listener)).run();
}

}  // namespace uvcoll::detail
