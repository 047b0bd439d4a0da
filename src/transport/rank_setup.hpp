#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <uvcoll/errors.hpp>
#include <vector>

#include "base/crowding.hpp"
#include "base/descriptor.hpp"
#include "transport/control/local_socket.hpp"
#include "transport/tcp/ip_address.hpp"
#include "transport/tcp/secret.hpp"

namespace uvcoll::detail {

inline constexpr int max_ranks = 4096;

/// Ranks with the same one can pass each other descriptors.
using HostId = std::uint64_t;

/// How to reach a rank from another host.
struct PeerAddress {
  HostId host = 0;
  std::string host_name;
  std::uint16_t port = 0;
  IpAddresses addresses;              // The likeliest first.
  bool shares_memory = false;         // With the other ranks of its host.
  std::uint16_t vote_port = 0;        // Under `survive`.
  std::optional<IpAddress> proven{};  // At which this rank's probes have reached that host.
};

/// Where a rank comes from. Each `regroup` makes a job of the next generation.
struct Origin {
  // Of the first job.
  JobId job = 0;
  int rank = 0;
  int world = 1;

  int generation = 0;
  int replacements = 0;  // Of all ranks, so far.
  bool is_replacement = false;
};

/// What a rank knows of the others as it starts to regroup.
struct RegroupHints {
  std::optional<int> on_silent_host{};  // A rank whose host has been waited for already.
  std::vector<int> excluded{};          // By the application.
};

/// What a launcher or a rendezvous gives each rank. By default, a world of one. Every rank's
/// listeners are listening before any rank has its setup.
struct RankSetup {
  using Regroup = std::function<RankSetup(const RegroupHints&)>;

  [[nodiscard]] Origin origin() const { return given_origin.value_or(Origin{job, rank, world}); }

  JobId job = new_job_id();
  int rank = 0;
  int world = 1;
  Descriptor listener{};
  Descriptor supervisor{};  // A socket to the launcher, if that is ours.
  Secret secret{};
  SharedDescriptor host_memory{};  // Null where it was refused, or the rank is alone on its host.

  // Only for a job on several hosts.
  std::vector<PeerAddress> directory{};
  SharedDescriptor network_listener{};
  IpAddresses own_addresses{};  // Those that the user has chosen for the job's links, if any.

  Descriptor claim{};  // Held while the job is open, so that a second `init` is refused.

  // Only under `survive`.
  /// Waits for this rank's place in the next generation. Until it is called or destroyed, the
  /// others can see that this rank may yet come.
  Regroup regroup{};
  /// Tells a supervisor that this rank will not come, and whether that is after a good close.
  std::function<void(bool has_closed)> withdraw{};
  std::optional<Origin> given_origin{};
  std::optional<Processors> processors{};  // As the generation before has found them.
  std::optional<PeerError> failure{};      // A member was lost before this job could begin.
};

}  // namespace uvcoll::detail
