#include "transport/tcp/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fields.hpp"

namespace uvcoll::detail {
namespace {

struct Assignment {
  std::string interface;
  IpAddress address;
  bool leads_out;  // Not so `lo`, or a bridge with nothing plugged in.
};

using Assignments = std::vector<Assignment>;

Assignments assignments() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, &::freeifaddrs);
  Assignments found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto address = IpAddress::of(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_UP) == 0) continue;
    found.push_back({entry->ifa_name, *address,
                     (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING});
  }
  std::ranges::stable_partition(found, &Assignment::leads_out);
  return found;
}

/// An interface's whole name stands for no other, so "eth1" is not "eth10" as well.
IpAddresses named_by(std::string_view item, bool whole_names, const Assignments& all) {
  const std::vector<std::string_view> parts = fields_of(item, "/");
  const std::optional<IpAddress> subnet = IpAddress::parse(std::string(parts[0]));
  const int width = subnet && subnet->is_v4() ? 32 : 128;
  const int length = parts.size() == 1 ? width : number_in<std::uint8_t>(parts[1]).value_or(255);
  whole_names = whole_names || std::ranges::count(all, item, &Assignment::interface) != 0;

  IpAddresses named;
  for (const auto& [interface, address, leads_out] : all) {
    const bool in_subnet = subnet && subnet->is_v4() == address.is_v4() &&
                           address.common_bits(*subnet) >= 128 - width + length;
    if (in_subnet || (whole_names ? interface == item : interface.starts_with(item))) {
      named.push_back(address);
    }
  }
  return named;
}

IpAddresses wanted_among(const Assignments& all, std::string_view wanted) {
  const auto take_sign = [&wanted](char sign) {
    const bool found = wanted.starts_with(sign);
    wanted.remove_prefix(found ? 1 : 0);
    return found;
  };
  const bool excludes = wanted.empty() || take_sign('^');
  const bool whole_names = take_sign('=');
  IpAddresses named;
  for (const std::string_view item : fields_of(wanted, ", ")) {
    if (item.empty()) continue;
    for (const IpAddress& address : named_by(item, whole_names, all)) {
      if (!is_among(named, address)) named.push_back(address);
    }
  }
  if (!excludes) return named;
  IpAddresses others;
  for (const Assignment& entry : all) {
    if (!is_among(named, entry.address)) others.push_back(entry.address);
  }
  return others;
}

/// How far an address reaches.
int reach_of(const IpAddress& address) {
  if (address.is_loopback()) return 0;
  return address.is_link_local() ? 1 : 2;
}

}  // namespace

IpAddresses choose_addresses(std::string_view wanted, const IpAddresses& proven) {
  const Assignments all = assignments();
  IpAddresses chosen = wanted_among(all, wanted);
  if (chosen.empty()) return chosen;
  const int furthest = reach_of(std::ranges::max(chosen, {}, reach_of));
  std::erase_if(chosen, [&](const IpAddress& address) {
    return reach_of(address) < furthest && (address.is_loopback() || !is_among(proven, address));
  });
  put_first(chosen, proven);
  for (const IpAddress& seen : proven) {
    const bool translated =
        !seen.is_loopback() && std::ranges::count(all, seen, &Assignment::address) == 0;
    // Second, so that no limit on their number leaves it out.
    if (translated && !is_among(chosen, seen)) chosen.insert(chosen.begin() + 1, seen);
  }
  return chosen;
}

std::set<std::string> usable_interfaces() {
  std::set<std::string> names;
  for (const Assignment& entry : assignments()) names.insert(entry.interface);
  return names;
}

std::string interface_with(const IpAddress& address) {
  const Assignments all = assignments();
  const auto found = std::ranges::find(all, address, &Assignment::address);
  return found == all.end() ? "" : found->interface;
}

int mtu_of(const std::string& interface) {
  const Descriptor socket = Descriptor::open(::socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return ::ioctl(socket.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

bool is_own(const IpAddress& address) {
  return address.is_loopback() || address.is_wildcard() || !interface_with(address).empty();
}

IpAddresses on_each_link(const IpAddress& address) {
  if (!address.is_link_local() || address.link != 0) return {address};
  IpAddresses found;
  for (const Assignment& entry : assignments()) {
    if (entry.address.is_link_local()) found.push_back({address.bytes, entry.address.link});
  }
  return found;
}

}  // namespace uvcoll::detail
