#include "join/regroup/voters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

/// One for a job and one for its vote, in each of two generations.
constexpr std::size_t ports_of_survivor = 4;

Credentials credentials_of_vote(const Secret& secret, int generation) {
  const Secret key = Secret::hash_of({text_bytes("vote"), bytes_of(secret), bytes_of(generation)});
  // The id shows in the names of sockets, so it must not give the key away.
  return {{Secret::hash_of({text_bytes("id"), bytes_of(key)}).first_bits()}, key, true};
}

}  // namespace

void VoteListeners::listen_on_host(const Secret& secret, const Origin& origin) {
  on_host =
      share(listen_as(credentials_of_vote(secret, origin.generation).identity.job, origin.rank));
}

void VoteListeners::listen_on_network(PortRange range, std::size_t ranks,
                                      std::span<const std::uint16_t> taken) {
  if (const std::size_t ports = range.last - range.first + 1U;
      range.first != 0 && ports < ports_of_survivor * ranks) {
    throw UsageError(fmt::format(
        "the port range {}-{} (UVCOLL_PORT_RANGE) is too small: it has {}, and with survive this "
        "host needs {}, which is {} for each of its ranks",
        range.first, range.last, ports, ports_of_survivor * ranks, ports_of_survivor));
  }
  std::vector<SharedDescriptor> tried;  // Kept open, so that each try gets another port.
  do {
    on_network = tried.emplace_back(share(listen_for_ranks(ListenOn::network, range, 0, ranks)));
  } while (std::ranges::count(taken, port()) != 0);
}

std::uint16_t VoteListeners::port() const { return on_network ? own_port(*on_network) : 0; }

Voters Voters::of_first_job(const RankSetup& setup, VoteListeners listeners) {
  std::vector<int> origins(static_cast<std::size_t>(setup.world));
  std::iota(origins.begin(), origins.end(), 0);
  return {setup.secret,    setup.origin(),      setup.rank,          std::move(origins),
          setup.directory, setup.own_addresses, std::move(listeners)};
}

bool Voters::share_host(int voter, int other) const {
  return directory.empty() || address_of(voter).host == address_of(other).host;
}

std::vector<int> Voters::on_host_of(int voter) const {
  std::vector<int> neighbours;
  for (int other = 0; other != count(); ++other) {
    if (share_host(voter, other)) neighbours.push_back(other);
  }
  return neighbours;
}

Credentials Voters::credentials() const { return credentials_of_vote(secret, origin.generation); }

VoteListeners Voters::next_listeners(PortRange range) const {
  Origin later = origin;
  ++later.generation;
  VoteListeners opened;
  opened.listen_on_host(secret, later);
  const std::vector<int> here = on_host_of(rank);
  if (std::ssize(here) == count()) return opened;

  // Nobody accepts on it yet, so on the port of a rank that has died or moved on, it would make
  // that seem busy.
  std::vector<std::uint16_t> taken;
  for (const int neighbour : here) {
    taken.insert(taken.end(), {address_of(neighbour).port, address_of(neighbour).vote_port});
  }
  std::vector<std::uint16_t> avoided = last_vote_ports;
  avoided.insert(avoided.end(), taken.begin(), taken.end());
  try {
    opened.listen_on_network(range, here.size(), avoided);
  } catch (const Error&) {  // An old job may still hold the rest of the range.
    opened.listen_on_network(range, here.size(), taken);
  }
  return opened;
}

Voters Voters::next(std::span<const Survivor> members, VoteListeners opened) const {
  Voters later{secret, origin, 0, {}, {}, own_addresses, std::move(opened)};
  ++later.origin.generation;
  for (const Survivor& member : members) {
    if (member.rank == rank) later.rank = later.count();
    later.origins.push_back(origins[static_cast<std::size_t>(member.rank)]);
    if (directory.empty()) continue;
    later.directory.emplace_back(address_of(member.rank)).vote_port =
        static_cast<std::uint16_t>(member.port);
  }
  if (directory.empty()) return later;
  for (const int neighbour : on_host_of(rank)) {
    later.last_vote_ports.push_back(address_of(neighbour).vote_port);
  }
  return later;
}

}  // namespace uvcoll::detail
