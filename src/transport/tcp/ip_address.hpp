#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <set>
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
  [[nodiscard]] std::string text() const;
  /// Fills in `address`, and returns its length.
  socklen_t with_port(std::uint16_t port, sockaddr_storage& address) const;

  friend bool operator==(const IpAddress&, const IpAddress&) = default;

  std::array<std::uint8_t, 16> bytes{};
};

using IpAddresses = std::vector<IpAddress>;

/// Moves those that are among `proven` to the front, and keeps the order otherwise.
void put_first(IpAddresses& addresses, const IpAddresses& proven);

/// Empty if the name has no address, for now.
IpAddresses resolve(const std::string& name);

/// The addresses by which other hosts might reach this one, on every interface or on the one named.
/// The likeliest come first.
IpAddresses interface_addresses(const std::string& interface);
/// The interfaces that are up and have an address.
std::set<std::string> usable_interfaces();

/// Whether connecting to `address` would lead to this host.
bool is_own(const IpAddress& address);

}  // namespace uvcoll::detail
