#include "join/rendezvous/host_and_port.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <uvcoll/errors.hpp>

#include "base/fields.hpp"
#include "join/quote.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {
namespace {

bool is_name_or_ipv4(std::string_view host) {
  constexpr std::size_t longest_name = 254;
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '-' || c == '_';
  };
  if (host.size() > longest_name || !std::ranges::all_of(host, allowed)) return false;
  const bool numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return !numeric || IpAddress::parse(std::string(host));
}

bool is_ipv6(std::string_view host) {
  return host.find(':') != std::string_view::npos &&
         host.find_first_not_of("0123456789abcdefABCDEF:.") == std::string_view::npos &&
         IpAddress::parse(std::string(host));
}

}  // namespace

HostAndPort parse_host_and_port(std::string_view address) {
  const auto require = [address](bool holds, std::string_view otherwise) {
    if (holds) return;
    throw UsageError(fmt::format("Rendezvous::address is {}, which is not HOST:PORT; {}",
                                 quote(address), otherwise));
  };
  const std::string_view text = trimmed(address);
  const std::size_t colon = text.rfind(':');
  require(colon != std::string_view::npos && !text.ends_with(']'), "it has no port");
  const auto port = number_in<std::uint16_t>(text.substr(colon + 1));
  require(port.value_or(0) != 0, "the port must be a number from 1 to 65535");

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  require(bracketed ? is_ipv6(host) : is_name_or_ipv4(host),
          "the host must be a name, an IPv4 address, or an IPv6 address in brackets");
  return {std::string(host), *port};
}

HostAndPort split_master_address(std::string_view address) {
  std::string_view host = address;
  if (const std::size_t end = host.find("://"); end != std::string_view::npos) {
    host.remove_prefix(end + 3);
    if (host.ends_with('/')) host.remove_suffix(1);
  }
  std::optional<std::uint16_t> port;
  const std::size_t colon = host.rfind(':');
  // An IPv6 address has colons of its own, and so needs brackets before a port.
  if (colon != std::string_view::npos && (colon == host.find(':') || host[colon - 1] == ']')) {
    port = number_in<std::uint16_t>(host.substr(colon + 1));
    if (port || colon + 1 == host.size()) host = host.substr(0, colon);
  }
  return {std::string(unwrapped(host, '[', ']')), port.value_or(0)};
}

}  // namespace uvcoll::detail
