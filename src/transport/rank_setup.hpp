#pragma once

#include <cstdint>
#include <string>
#include <vector>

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
  IpAddresses addresses;       // The likeliest first.
  bool shares_memory = false;  // With the other ranks of its host.
};

/// What a launcher or a rendezvous gives each rank. By default, a world of one. Every rank's
/// listeners are listening before any rank has its setup.
struct RankSetup {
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
};

}  // namespace uvcoll::detail
