#include "transport/tcp/ip_address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/descriptor.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

/// It means nothing without the number of an interface, which differs from host to host.
bool is_link_local(const IpAddress& address) {
  return address.bytes[0] == 0xfe && (address.bytes[1] & 0xc0) == 0x80;
}

IpAddresses look_up(const std::string& name, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  const bool bracketed = name.starts_with('[') && name.ends_with(']');
  const std::string bare = bracketed ? name.substr(1, name.size() - 2) : name;
  addrinfo* first = nullptr;
  if (::getaddrinfo(bare.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(first, &::freeaddrinfo);
  IpAddresses found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = IpAddress::of(entry->ai_addr)) found.push_back(*address);
  }
  return found;
}

struct Assignment {
  std::string interface;
  IpAddress address;
  bool leads_out;  // Not so `lo`, or a bridge with nothing plugged in.
};

std::vector<Assignment> assignments() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, &::freeifaddrs);
  std::vector<Assignment> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto address = IpAddress::of(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_UP) == 0 || is_link_local(*address)) continue;
    found.push_back({entry->ifa_name, *address,
                     (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING});
  }
  return found;
}

}  // namespace

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  IpAddress ip;
  if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
    return ip;
  }
  if (address == nullptr || address->sa_family != AF_INET) return std::nullopt;
  std::ranges::copy(v4_prefix, ip.bytes.begin());
  std::memcpy(&ip.bytes[v4_prefix.size()], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
              4);
  return ip;
}

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  const IpAddresses found = look_up(text, AI_NUMERICHOST);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

bool IpAddress::is_v4() const {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[v4_prefix.size()] == IN_LOOPBACKNET
                 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? v4_prefix.size() : 0],
                     text.data(), text.size());
}

socklen_t IpAddress::with_port(std::uint16_t port, sockaddr_storage& address) const {
  address = {};
  if (is_v4()) {
    sockaddr_in v4{AF_INET, htons(port), {}, {}};
    std::memcpy(&v4.sin_addr, &bytes[v4_prefix.size()], sizeof(v4.sin_addr));
    std::memcpy(&address, &v4, sizeof(v4));
    return sizeof(v4);
  }
  sockaddr_in6 v6{AF_INET6, htons(port), 0, {}, 0};
  std::memcpy(&v6.sin6_addr, bytes.data(), bytes.size());
  std::memcpy(&address, &v6, sizeof(v6));
  return sizeof(v6);
}

void put_first(IpAddresses& addresses, const IpAddresses& proven) {
  auto front = addresses.begin();
  for (auto address = front; address != addresses.end(); ++address) {
    if (std::ranges::find(proven, *address) != proven.end())
      std::rotate(front++, address, address + 1);
  }
}

IpAddresses resolve(const std::string& name) { return look_up(name, 0); }

IpAddresses interface_addresses(const std::string& interface) {
  std::vector<Assignment> found = assignments();
  std::erase_if(found, [&](const Assignment& entry) {
    return interface.empty() ? entry.address.is_loopback() : interface != entry.interface;
  });
  IpAddresses addresses;
  for (const bool leads_out : {true, false}) {
    for (const Assignment& entry : found) {
      if (entry.leads_out == leads_out) addresses.push_back(entry.address);
    }
  }
  return addresses;
}

std::set<std::string> usable_interfaces() {
  std::set<std::string> names;
  for (const Assignment& entry : assignments()) names.insert(entry.interface);
  return names;
}

bool is_own(const IpAddress& address) {
  if (address.is_loopback()) return true;
  const IpAddresses own = interface_addresses("");
  return std::ranges::find(own, address) != own.end();
}

}  // namespace uvcoll::detail
