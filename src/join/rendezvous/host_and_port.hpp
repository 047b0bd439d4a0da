#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace uvcoll::detail {

struct HostAndPort {
  std::string host;
  std::uint16_t port;
};

/// "node0:29500", "10.0.0.1:29500" or "[fd00::1]:29500", with any blanks around it. Throws a
/// `UsageError` for anything else. It looks no name up.
HostAndPort parse_host_and_port(std::string_view address);

/// `MASTER_ADDR` as people spell it: a name or an address, perhaps in brackets, after
/// "tcp://" or before a port. The port is 0 if there is none.
HostAndPort split_master_address(std::string_view address);

}  // namespace uvcoll::detail
