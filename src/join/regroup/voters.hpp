#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <uvcoll/options.hpp>
#include <vector>

#include "engine/vote.hpp"
#include "transport/rank_setup.hpp"
#include "transport/tcp/tls.hpp"

namespace uvcoll::detail {

/// Where a rank can be reached for the vote that follows one job's failure. Nobody accepts on these
/// until then, but its kernel shows that the rank is there: it queues callers, and refuses them
/// once the rank has died or moved on.
struct VoteListeners {
  /// `secret` is the first job's.
  void listen_on_host(const Secret& secret, const Origin& origin);
  /// For one of a host's `ranks`, on none of the ports that are `taken`.
  void listen_on_network(PortRange range, std::size_t ranks,
                         std::span<const std::uint16_t> taken = {});
  [[nodiscard]] std::uint16_t port() const;

  SharedDescriptor on_host;
  SharedDescriptor on_network;  // Only for a job on several hosts.
};

/// The ranks of one job, as they meet after its failure.
struct Voters {
  static Voters of_first_job(const RankSetup& setup, VoteListeners listeners);

  [[nodiscard]] int count() const noexcept { return static_cast<int>(origins.size()); }
  [[nodiscard]] const PeerAddress& address_of(int voter) const {
    return directory[static_cast<std::size_t>(voter)];
  }
  [[nodiscard]] bool share_host(int voter, int other) const;
  [[nodiscard]] std::vector<int> on_host_of(int voter) const;
  /// They differ in each generation, so that no connection leads into another's vote.
  [[nodiscard]] Credentials credentials() const;

  /// Opened before the vote, so that its result can say where the next one will be.
  [[nodiscard]] VoteListeners next_listeners(PortRange range) const;
  /// This rank is among `members`.
  [[nodiscard]] Voters next(std::span<const Survivor> members, VoteListeners opened) const;

  Secret secret;  // The first job's.
  Origin origin;
  int rank;
  std::vector<int> origins;            // By rank. They number the Unix sockets.
  std::vector<PeerAddress> directory;  // By rank; empty if the first job had one host.
  IpAddresses own_addresses;
  VoteListeners listeners;
  std::vector<int> out_of_reach{};  // As the probes of this job's join have found.
  /// This host's in the last vote, at which a slow rank may still be calling.
  std::vector<std::uint16_t> last_vote_ports{};
};

}  // namespace uvcoll::detail
