#pragma once

// How the ranks of another launcher's job find each other. Rank 0 is the server, and the others are
// its clients:
//
//   client:  its host
//   server:  the job's parameters, once all have come
//   client:  where it listens, once it does
//   server:  the directory of all ranks, once all listen
//
// At any point the server may send a refusal instead, which every rank then throws.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "base/clock.hpp"
#include "loop/event_loop.hpp"
#include "transport/control/channel.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// What a rank knows before the rendezvous.
struct JoiningRank {
  /// Throws a `UsageError` for a rank or world out of range, or a bad `UVCOLL_IFACE`.
  JoiningRank(int given_rank, int given_world, const Options& options);

  /// Sets the deadline to `timeout` from now, and `extra` more.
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
  std::chrono::milliseconds timeout;
  Clock::time_point deadline;
};

/// Where the server can be found.
struct RendezvousPoint {
  JobId local_name = 0;  // Of its Unix socket.
  Secret secret;         // All zeros if the job has none, which only the Unix socket accepts.
  std::string advice;    // For the error if ranks do not come.
};

/// Rank 0's part. `network_listener` is empty if all ranks are to be on this host.
RankSetup serve_rendezvous(const JoiningRank& self, const RendezvousPoint& point,
                           Descriptor local_listener, Descriptor network_listener);

struct ServerAddress {
  bool is_local = false;
  IpAddresses addresses;
  std::uint16_t port = 0;
};

/// Every other rank's part. It asks for `server_address` afresh on each try, since a name may
/// resolve only once rank 0's host is up.
RankSetup join_rendezvous(const JoiningRank& self, const RendezvousPoint& point,
                          const std::function<ServerAddress()>& server_address);

// The rest is what those two share.

enum class ItemKind : std::uint8_t { host, parameters, listener, directory, refusal };

using HostItem = std::tuple<HostId, std::string>;
using ListenerItem = std::tuple<std::uint16_t, IpAddresses>;
using DirectoryItem = std::vector<std::tuple<HostItem, ListenerItem>>;
using RefusalItem = std::tuple<std::uint8_t, std::string>;  // Whether it is a timeout, and why.

struct JobParameters {
  JobId job;
  Secret salt;  // Makes the job's secret its own, even if the rendezvous's is used again.
  std::uint64_t spans_hosts;
};

inline constexpr std::size_t most_addresses = 8;

template <class T>
void send_item(Channel& channel, ItemKind item, const T& value) {
  Encoded bytes;
  encode(bytes, value);
  channel.send(static_cast<std::uint8_t>(item), bytes);
}

template <class T>
T item_in(const Channel::Frame& frame, ItemKind item) {
  Reader::require(frame.kind == static_cast<std::uint8_t>(item));
  Reader in(frame.payload);
  return decode<T>(in);
}

[[noreturn]] void throw_refusal(const RefusalItem& refusal);

/// Opens this rank's listeners.
RankSetup open_listeners(const JoiningRank& self, const RendezvousPoint& point,
                         const JobParameters& parameters);
/// `proven` are addresses of this host that are known to work, which go first.
ListenerItem listener_of(const JoiningRank& self, const RankSetup& setup,
                         const IpAddresses& proven);
void adopt_directory(RankSetup& setup, const DirectoryItem& directory);

}  // namespace uvcoll::detail
