#include "join/rendezvous/rendezvous.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

/// Unix sockets reach as far as one user in one network namespace of one kernel. The name is there
/// for clones of a virtual machine, which share the rest.
HostId own_host_id(const std::string& name) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  const Secret hash = Secret::hash_of(
      {text_bytes(name), text_bytes(boot), bytes_of(network.st_ino), bytes_of(::geteuid())});
  return load<HostId>(bytes_of(hash).data());
}

}  // namespace

JoiningRank::JoiningRank(int given_rank, int given_world, const Options& options)
    : rank(given_rank),
      world(given_world),
      host(own_host_id(own_host_name())),
      host_name(own_host_name()),
      interface(env_var("UVCOLL_IFACE").value_or("")),
      host_timeout(options.host_timeout),
      timeout(options.join_timeout) {
  if (timeout.count() == 0 || timeout > forever) timeout = forever;
  start_waiting();
  if (world < 1 || world > max_ranks || rank < 0 || rank >= world) {
    throw UsageError(fmt::format(
        "init: the launcher says rank {} of {}; the world must be 1 to {}, and the rank below it",
        rank, world, max_ranks));
  }
  if (!interface.empty()) interface_addresses(interface);
}

void JoiningRank::start_waiting(std::chrono::milliseconds extra) {
  deadline = Clock::now() + timeout + extra;
}

std::chrono::milliseconds JoiningRank::time_left(std::chrono::milliseconds most) const {
  return std::min(most, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
}

void throw_refusal(const RefusalItem& refusal) {
  const auto& [timed_out, reason] = refusal;
  if (timed_out != 0) throw TimeoutError("init: " + reason);
  throw MismatchError("init: " + reason);
}

RankSetup open_listeners(const JoiningRank& self, const RendezvousPoint& point,
                         const JobParameters& parameters) {
  RankSetup setup{parameters.job, self.rank, self.world, listen_as(parameters.job, self.rank)};
  setup.secret = point.secret.sign(bytes_of(parameters.salt));
  if (parameters.spans_hosts != 0) setup.network_listener = listen_on_network(0, self.interface);
  return setup;
}

ListenerItem listener_of(const JoiningRank& self, const RankSetup& setup,
                         const IpAddresses& proven) {
  if (!setup.network_listener) return {};
  // Never what the host's name resolves to, which may be 127.0.1.1.
  IpAddresses addresses = interface_addresses(self.interface);
  put_first(addresses, proven);
  return {own_port(setup.network_listener), std::move(addresses)};
}

void adopt_directory(RankSetup& setup, const DirectoryItem& directory) {
  Reader::require(std::ssize(directory) == (setup.network_listener ? setup.world : 0));
  for (const auto& [host, listener] : directory) {
    setup.directory.push_back(
        {std::get<0>(host), std::get<1>(host), std::get<0>(listener), std::get<1>(listener)});
  }
}

}  // namespace uvcoll::detail
