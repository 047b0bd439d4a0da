#include "join/joining_rank.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/read_file.hpp"
#include "transport/tcp/interfaces.hpp"

namespace uvcoll::detail {
namespace {

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

HostId own_kernel_id() {
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id");
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  return Secret::hash_of({text_bytes(boot.substr(0, boot.find('\n'))), bytes_of(network.st_ino),
                          bytes_of(::geteuid())})
      .first_bits();
}

}  // namespace

JoiningRank::JoiningRank(int given_rank, int given_world, const Options& given_options)
    : rank(given_rank),
      world(given_world),
      options(given_options),
      host_name(own_host_name()),
      kernel(own_kernel_id()),
      host(Secret::hash_of({bytes_of(kernel), text_bytes(host_name)}).first_bits()),
      interface{std::string(env_var("UVCOLL_IFACE").value_or("")), "UVCOLL_IFACE"},
      timer(rank, options) {
  if (world < 1 || world > max_ranks || rank < 0 || rank >= world) {
    throw UsageError(
        fmt::format("there is no rank {} of {}; the world must be 1 to {}, and the rank from 0 to "
                    "one below it",
                    rank, world, max_ranks));
  }
}

void JoiningRank::check_interface() const {
  if (interface.wanted.empty() || !choose_addresses(interface.wanted).empty()) return;
  throw UsageError(fmt::format("{}: \"{}\" is not one of the interfaces with an address: {}",
                               interface.setting, interface.wanted,
                               fmt::join(usable_interfaces(), ", ")));
}

void JoiningRank::add_proven(const IpAddress& address) {
  if (!address.is_loopback() && !is_among(proven, address)) proven.push_back(address);
}

}  // namespace uvcoll::detail
