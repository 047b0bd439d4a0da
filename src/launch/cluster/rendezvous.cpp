#include "launch/cluster/rendezvous.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <uvcoll/errors.hpp>

#include "launch/environment.hpp"
#include "launch/roster.hpp"
#include "transport/tcp_socket.hpp"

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

Attendee::Attendee(int given_rank, int given_world, const Options& options)
    : rank(given_rank),
      world(given_world),
      host(own_host_id(own_host_name())),
      host_name(own_host_name()),
      interface(variable("UVCOLL_IFACE").value_or("")),
      host_timeout(options.host_timeout),
      patience(options.join_timeout) {
  constexpr std::chrono::milliseconds for_ever = std::chrono::years(100);
  if (patience.count() == 0 || patience > for_ever) patience = for_ever;
  start_waiting();
  if (world < 1 || world > max_ranks || rank < 0 || rank >= world) {
    throw UsageError(fmt::format(
        "init: the launcher says rank {} of {}; the world must be 1 to {}, and the rank below it",
        rank, world, max_ranks));
  }
  if (!interface.empty()) interface_addresses(interface);
}

void Attendee::start_waiting(std::chrono::milliseconds extra) {
  deadline = Clock::now() + patience + extra;
}

std::chrono::milliseconds Attendee::time_left(std::chrono::milliseconds most) const {
  return std::min(most, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
}

void throw_refusal(const RefusalItem& refusal) {
  const auto& [timed_out, reason] = refusal;
  if (timed_out != 0) throw TimeoutError("init: " + reason);
  throw MismatchError("init: " + reason);
}

Placement take_seat(const Attendee& self, const Venue& venue, const Agenda& agenda) {
  Placement placement{agenda.job, self.rank, self.world, listen_as(agenda.job, self.rank)};
  placement.secret = venue.secret.sign(bytes_of(agenda.salt));
  if (agenda.spans_hosts != 0) placement.network_listener = listen_on_network(0, self.interface);
  return placement;
}

CardItem card_of(const Attendee& self, const Placement& placement, const IpAddresses& proven) {
  if (!placement.network_listener) return {};
  // Never what the host's name resolves to, which may be 127.0.1.1.
  IpAddresses addresses = interface_addresses(self.interface);
  put_first(addresses, proven);
  return {own_port(placement.network_listener), std::move(addresses)};
}

void adopt_directory(Placement& placement, const DirectoryItem& directory) {
  Reader::require(std::ssize(directory) == (placement.network_listener ? placement.world : 0));
  for (const auto& [host, card] : directory) {
    placement.directory.push_back(
        {std::get<0>(host), std::get<1>(host), std::get<0>(card), std::get<1>(card)});
  }
}

}  // namespace uvcoll::detail
