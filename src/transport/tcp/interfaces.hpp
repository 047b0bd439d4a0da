#pragma once

// This host's own addresses.

#include <set>
#include <string>
#include <string_view>

#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// The addresses by which other hosts might reach this one, the likeliest first.
///
/// `wanted` is empty for any, or a list such as "eth1,ib,10.1.0.0/16" of interfaces, beginnings of
/// their names, addresses and subnets. As in NCCL, "^" before it means all but those, and "=" rules
/// out beginnings. `proven` are addresses at which other hosts have seen this one. One that is not
/// its own has been translated on the way, and is chosen too.
IpAddresses choose_addresses(std::string_view wanted, const IpAddresses& proven = {});

/// The interfaces that are up and have an address.
std::set<std::string> usable_interfaces();
/// Empty if the address is none of this host's.
std::string interface_with(const IpAddress& address);
/// 0 if there is no such interface.
int mtu_of(const std::string& interface);

/// Whether connecting to `address` would lead to this host.
bool is_own(const IpAddress& address);

/// Another host's link-local address could be on any of this one's links. Any other is just itself.
IpAddresses on_each_link(const IpAddress& address);

}  // namespace uvcoll::detail
