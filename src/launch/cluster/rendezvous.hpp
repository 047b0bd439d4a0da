#pragma once

// How the ranks of another launcher's job find each other. Rank 0 organizes, and the others are its
// guests:
//
//   guest:      its host
//   organizer:  the agenda, once all have come
//   guest:      its card, once it listens
//   organizer:  the directory, once all do
//
// At any point the organizer may send a refusal instead, which every rank then throws.

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "loop/event_loop.hpp"
#include "loop/patience.hpp"
#include "transport/channel.hpp"
#include "transport/placement.hpp"

namespace uvcoll::detail {

/// What a rank knows before the rendezvous.
struct Attendee {
  /// Throws a `UsageError` for a rank or world out of range, or a bad `UVCOLL_IFACE`.
  Attendee(int given_rank, int given_world, const Options& options);

  /// Sets the deadline to `patience` from now, and `extra` more.
  void start_waiting(std::chrono::milliseconds extra = {});
  /// How long is left before `deadline`, but at most `most`.
  [[nodiscard]] std::chrono::milliseconds time_left(std::chrono::milliseconds most) const;
  [[nodiscard]] bool overdue() const { return Clock::now() >= deadline; }

  int rank;
  int world;
  HostId host;
  std::string host_name;
  std::string interface;  // Empty for any.
  std::chrono::milliseconds host_timeout;
  std::chrono::milliseconds patience;
  Clock::time_point deadline;
};

/// Where the organizer can be found.
struct Venue {
  JobId local_name = 0;  // Of its Unix socket.
  Secret secret;         // All zeros if the job has none, which only the Unix socket accepts.
  std::string advice;    // For the error if ranks do not come.
};

/// Rank 0's part. `network_listener` is empty if all ranks are to be on this host.
Placement organize(const Attendee& self, const Venue& venue, Descriptor local_listener,
                   Descriptor network_listener);

struct Directions {
  bool is_local = false;
  IpAddresses addresses;
  std::uint16_t port = 0;
};

/// Every other rank's part. It asks for `directions` afresh on each try, since a name may resolve
/// only once rank 0's host is up.
Placement attend(const Attendee& self, const Venue& venue,
                 const std::function<Directions()>& directions);

// The rest is what those two share.

enum class Item : std::uint8_t { host, agenda, card, directory, refusal };

using HostItem = std::tuple<HostId, std::string>;
using CardItem = std::tuple<std::uint16_t, IpAddresses>;
using DirectoryItem = std::vector<std::tuple<HostItem, CardItem>>;
using RefusalItem = std::tuple<std::uint8_t, std::string>;  // Whether it is a timeout, and why.

struct Agenda {
  JobId job;
  Secret salt;  // Makes the job's secret its own, even if the venue's is used again.
  std::uint64_t spans_hosts;
};

inline constexpr std::size_t most_addresses = 8;

template <class T>
void send_item(Channel& channel, Item item, const T& value) {
  Encoded bytes;
  encode(bytes, value);
  channel.send(static_cast<std::uint8_t>(item), bytes);
}

template <class T>
T item_in(const Channel::Frame& frame, Item item) {
  Reader::require(frame.kind == static_cast<std::uint8_t>(item));
  Reader in(frame.payload);
  return decode<T>(in);
}

[[noreturn]] void throw_refusal(const RefusalItem& refusal);

/// Opens this rank's listeners.
Placement take_seat(const Attendee& self, const Venue& venue, const Agenda& agenda);
/// `proven` are addresses of this host that are known to work, which go first.
CardItem card_of(const Attendee& self, const Placement& placement, const IpAddresses& proven);
void adopt_directory(Placement& placement, const DirectoryItem& directory);

}  // namespace uvcoll::detail
