#include "transport/tcp/ip_address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <functional>
#include <memory>
#include <span>

namespace uvcoll::detail {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Resolution look_up(const std::string& name, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0) {
    return {{}, ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(first, &::freeaddrinfo);
  Resolution found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const auto address = IpAddress::of(entry->ai_addr);
    if (address && !is_among(found.addresses, *address)) found.addresses.push_back(*address);
  }
  return found;
}

}  // namespace

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  IpAddress ip;
  if (address != nullptr && address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    std::memcpy(ip.bytes.data(), &v6->sin6_addr, ip.bytes.size());
    ip.link = v6->sin6_scope_id;
    return ip;
  }
  if (address == nullptr || address->sa_family != AF_INET) return std::nullopt;
  std::ranges::copy(v4_prefix, ip.bytes.begin());
  std::memcpy(&ip.bytes[v4_prefix.size()], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
              4);
  return ip;
}

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  const IpAddresses found = look_up(text, AI_NUMERICHOST).addresses;
  return found.empty() ? std::nullopt : std::optional(found.front());
}

bool IpAddress::is_v4() const {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[v4_prefix.size()] == IN_LOOPBACKNET
                 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool IpAddress::is_wildcard() const {
  return std::ranges::all_of(std::span(bytes).subspan(is_v4() ? v4_prefix.size() : 0),
                             std::logical_not());
}

bool IpAddress::is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

int IpAddress::common_bits(const IpAddress& other) const {
  const auto [ours, theirs] = std::ranges::mismatch(bytes, other.bytes);
  const auto whole = static_cast<int>(CHAR_BIT * (ours - bytes.begin()));
  if (ours == bytes.end()) return whole;
  return whole + std::countl_zero(static_cast<std::uint8_t>(*ours ^ *theirs));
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
  sockaddr_in6 v6{AF_INET6, htons(port), 0, {}, link};
  std::memcpy(&v6.sin6_addr, bytes.data(), bytes.size());
  std::memcpy(&address, &v6, sizeof(v6));
  return sizeof(v6);
}

void put_first(IpAddresses& addresses, const IpAddresses& proven) {
  auto front = addresses.begin();
  for (auto address = front; address != addresses.end(); ++address) {
    if (is_among(proven, *address)) std::rotate(front++, address, address + 1);
  }
}

std::optional<IpAddress> closest_to(const IpAddress& target, const IpAddresses& sources) {
  if (target.is_loopback() || target.is_link_local()) return std::nullopt;
  std::optional<IpAddress> closest;
  for (const IpAddress& source : sources) {
    if (source.is_v4() != target.is_v4() || source.is_loopback() || source.is_link_local())
      continue;
    if (!closest || source.common_bits(target) > closest->common_bits(target)) closest = source;
  }
  return closest;
}

Resolution resolve(const std::string& name) { return look_up(name, 0); }

}  // namespace uvcoll::detail
