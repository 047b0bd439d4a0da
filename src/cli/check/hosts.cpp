// The hosts of a job, and what their ranks may use.

#include <sys/resource.h>
#include <unistd.h>

#include <map>

#include "base/cgroup.hpp"
#include "cli/benchmark/affinity.hpp"
#include "cli/check/survey.hpp"
#include "join/joining_rank.hpp"
#include "transport/tcp/interfaces.hpp"

namespace uvcoll::cli::check {
namespace {

std::uint64_t soft_limit(decltype(RLIMIT_NOFILE) resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ? 0 : limit.rlim_cur;
}

}  // namespace

RankFacts RankFacts::of_this_process(bool shares_memory) {
  RankFacts facts{{},
                  ::sysconf(_SC_NPROCESSORS_ONLN),
                  detail::cpu_quota().value_or(0),
                  detail::memory_limit(),
                  soft_limit(RLIMIT_NOFILE),
                  soft_limit(RLIMIT_NPROC),
                  shares_memory};
  for (const std::size_t core : benchmark::allowed_cores()) facts.allowed_cores.set(core);
  return facts;
}

std::vector<Host> hosts_in(const std::vector<detail::PeerAddress>& directory, int world) {
  std::vector<Host> hosts;
  if (directory.empty()) {
    const detail::JoiningRank self(0, 1, {});
    const detail::IpAddresses own = detail::choose_addresses(self.interface.wanted);
    hosts.push_back({self.host_name,
                     self.host_name,
                     {},
                     {},
                     own.empty() ? std::nullopt : std::optional(own[0])});
    for (int rank = 0; rank != world; ++rank) hosts[0].ranks.push_back(rank);
  }
  std::map<detail::HostId, std::size_t> places;
  for (int rank = 0; const detail::PeerAddress& peer : directory) {
    const auto [place, is_new] = places.try_emplace(peer.host, hosts.size());
    if (is_new) hosts.push_back({peer.host_name, peer.host_name, {}, {}, {}});
    Host& host = hosts[place->second];
    if (is_new && !peer.addresses.empty()) host.address = peer.addresses[0];
    host.ranks.push_back(rank++);
    host.ports.push_back(peer.port);
  }
  for (Host& host : hosts) {
    if (std::ranges::count(hosts, host.name, &Host::name) == 1) continue;
    host.label += " of rank " + std::to_string(host.ranks[0]);
  }
  return hosts;
}

void gather_facts(Comm& comm, bool shares_memory, Survey& survey) {
  // A host's address is the one that has worked for others: for rank 0, or for the second host.
  std::vector<detail::IpAddress> addresses;
  addresses.reserve(survey.hosts.size());
  for (const Host& host : survey.hosts)
    addresses.push_back(host.address.value_or(detail::IpAddress()));
  const int second = survey.hosts.size() > 1 ? survey.hosts[1].ranks[0] : 0;
  const detail::IpAddress first = comm.broadcast(addresses[0], second).get();
  addresses = comm.broadcast(addresses, 0).get();
  addresses[0] = first;

  RankFacts facts = RankFacts::of_this_process(shares_memory);
  for (std::size_t index = 0; index != addresses.size(); ++index) {
    Host& host = survey.hosts[index];
    if (host.address) host.address = addresses[index];
    if (host.ranks[0] != comm.rank()) continue;
    const std::string interface = detail::interface_with(addresses[index]);
    interface.copy(facts.interface.data(), facts.interface.size() - 1);
    facts.mtu = detail::mtu_of(interface);
  }
  survey.ranks = comm.gather(std::vector{facts}, 0).get();
}

}  // namespace uvcoll::cli::check
