#include "join/joining_rank.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/read_file.hpp"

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
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id");
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return Secret::hash_of({text_bytes(name), text_bytes(boot.substr(0, boot.find('\n'))),
                          bytes_of(network.st_ino), bytes_of(::geteuid())})
      .first_bits();
}

}  // namespace

JoiningRank::JoiningRank(int given_rank, int given_world, const Options& options)
    : rank(given_rank),
      world(given_world),
      host_name(own_host_name()),
      host(own_host_id(host_name)),
      interface{std::string(env_var("UVCOLL_IFACE").value_or("")), "UVCOLL_IFACE"},
      host_timeout(options.host_timeout),
      timeout(options.join_timeout) {
  if (world < 1 || world > max_ranks || rank < 0 || rank >= world) {
    throw UsageError(
        fmt::format("there is no rank {} of {}; the world must be 1 to {}, and the rank from 0 to "
                    "one below it",
                    rank, world, max_ranks));
  }
  if (timeout.count() == 0 || timeout > forever) timeout = forever;
  start_waiting();
}

void JoiningRank::check_interface() const {
  if (interface.name.empty() || !interface_addresses(interface.name).empty()) return;
  throw UsageError(fmt::format("{}: \"{}\" is not one of the interfaces with an address: {}",
                               interface.setting, interface.name,
                               fmt::join(usable_interfaces(), ", ")));
}

void JoiningRank::start_waiting(std::chrono::milliseconds extra) {
  deadline = Clock::now() + timeout + extra;
}

Clock::duration JoiningRank::time_left(Clock::duration most) const {
  return std::clamp(deadline - Clock::now(), Clock::duration::zero(), most);
}

}  // namespace uvcoll::detail
