#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace uvcoll::detail {

/// An IPv6 address, or an IPv4 one in its mapped form.
struct IpAddress {
  /// Nothing for other families.
  static std::optional<IpAddress> of(const sockaddr* address);
  /// Nothing unless `text` is an address in numbers.
  static std::optional<IpAddress> parse(const std::string& text);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  /// 0.0.0.0 or ::, to which a connection leads to this host.
  [[nodiscard]] bool is_wildcard() const;
  [[nodiscard]] bool is_link_local() const;
  /// How many of the 128 leading bits the two share.
  [[nodiscard]] int common_bits(const IpAddress& other) const;
  [[nodiscard]] std::string text() const;
  /// Fills in `address`, and returns its length.
  socklen_t with_port(std::uint16_t port, sockaddr_storage& address) const;

  friend bool operator==(const IpAddress& a, const IpAddress& b) { return a.bytes == b.bytes; }

  std::array<std::uint8_t, 16> bytes{};
  std::uint32_t link = 0;  // For a link-local one, the number of this host's interface.
};

using IpAddresses = std::vector<IpAddress>;

inline bool is_among(const IpAddresses& addresses, const IpAddress& address) {
  return std::ranges::find(addresses, address) != addresses.end();
}

/// Moves those that are among `proven` to the front, and keeps the order otherwise.
void put_first(IpAddresses& addresses, const IpAddresses& proven);

/// The one of `sources` that is likeliest to be on the network of `target`, if any can reach it.
std::optional<IpAddress> closest_to(const IpAddress& target, const IpAddresses& sources);

struct Resolution {
  IpAddresses addresses;
  std::string error;  // Why there are none, for now.
};

Resolution resolve(const std::string& name);

}  // namespace uvcoll::detail
