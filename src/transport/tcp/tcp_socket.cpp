#include "transport/tcp/tcp_socket.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <uvcoll/errors.hpp>

#include "base/bytes.hpp"
#include "base/clock.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

void set_option(const Descriptor& socket, int level, int name, std::int64_t value) {
  const auto number = static_cast<int>(std::min<std::int64_t>(value, INT_MAX));
  ::setsockopt(socket.get(), level, name, &number, sizeof(number));
}

/// Runs `use(socket, address, length)` on a new socket of the address's family.
template <class Use>
Descriptor open_for(const IpAddress& ip, std::uint16_t port, Use use) {
  sockaddr_storage address{};
  const socklen_t length = ip.with_port(port, address);
  Descriptor socket =
      Descriptor::open(::socket, address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  // For a quick restart, and so that no outgoing connection keeps a listener from its port.
  if (socket) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (socket && use(socket, reinterpret_cast<const sockaddr*>(&address), length)) return socket;
  const int reason = errno;
  socket = {};
  errno = reason;
  return {};
}

/// On the first of the two addresses that this host has.
Descriptor try_to_listen(std::array<const char*, 2> addresses, std::uint16_t port) {
  const auto listens = [](const Descriptor& socket, const sockaddr* address, socklen_t length) {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return ::bind(socket.get(), address, length) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
  };
  Descriptor listener = open_for(*IpAddress::parse(addresses[0]), port, listens);
  if (listener || errno == EADDRINUSE) return listener;
  return open_for(*IpAddress::parse(addresses[1]), port, listens);
}

bool bind_source(const Descriptor& socket, const IpAddress& source) {
  set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  sockaddr_storage address{};
  const socklen_t length = source.with_port(0, address);
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), length) == 0;
}

/// All zeros for a Unix socket.
tcp_info info_of(const Descriptor& socket) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  ::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

sockaddr_storage name_of(const Descriptor& socket, decltype(&::getsockname) query = ::getsockname) {
  sockaddr_storage address{};
  socklen_t length = sizeof(address);
  query(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return address;
}

}  // namespace

Descriptor try_to_listen_on_network(std::uint16_t port) {
  return try_to_listen({"::", "0.0.0.0"}, port);
}

Descriptor listen_for_ranks(ListenOn where, PortRange range, std::size_t place, std::size_t ranks) {
  const auto listen_at = [where](std::size_t port) {
    const auto number = static_cast<std::uint16_t>(port);
    return where == ListenOn::network ? try_to_listen_on_network(number)
                                      : try_to_listen({"127.0.0.1", "::1"}, number);
  };
  if (range.first == 0) return listen_at(0).or_throw("listen on a TCP port");

  const std::size_t ports = range.last - range.first + 1U;
  const std::string name =
      fmt::format("the port range {}-{} (UVCOLL_PORT_RANGE)", range.first, range.last);
  if (ports < ranks) {
    throw UsageError(
        fmt::format("{} is too small: it has {}, and this host's {} ranks need {} ports", name,
                    ports, ranks, ranks));
  }
  for (std::size_t tried = 0; tried != ports; ++tried) {
    if (Descriptor listener = listen_at(range.first + ((place + tried) % ports))) return listener;
    if (errno != EADDRINUSE) throw_errno("listen in " + name);
  }
  throw Error(
      fmt::format("{} has no free port left; each job needs a free port for "
                  "each of its ranks on a host, here {}",
                  name, ranks));
}

Descriptor reserve_port() {
  return open_for(*IpAddress::parse("0.0.0.0"), 0,
                  [](const Descriptor& socket, const sockaddr* address, socklen_t length) {
                    return ::bind(socket.get(), address, length) == 0;
                  });
}

std::optional<IpAddress> own_address(const Descriptor& socket) {
  const sockaddr_storage address = name_of(socket);
  return IpAddress::of(reinterpret_cast<const sockaddr*>(&address));
}

std::optional<IpAddress> peer_address(const Descriptor& socket) {
  const sockaddr_storage address = name_of(socket, ::getpeername);
  return IpAddress::of(reinterpret_cast<const sockaddr*>(&address));
}

std::uint16_t own_port(const Descriptor& socket) {
  const sockaddr_storage address = name_of(socket);
  return ntohs(reinterpret_cast<const sockaddr_in*>(&address)->sin_port);  // As in sockaddr_in6.
}

Descriptor start_connecting(const IpAddress& address, std::uint16_t port,
                            const std::optional<IpAddress>& source) {
  return open_for(address, port, [&](const Descriptor& socket, const sockaddr* to, socklen_t size) {
    return (!source || bind_source(socket, *source)) &&
           (::connect(socket.get(), to, size) == 0 || errno == EINPROGRESS);
  });
}

int connection_error(const Descriptor& socket) {
  const sockaddr_storage peer = name_of(socket, ::getpeername);
  if (peer.ss_family == AF_UNIX) return 0;
  if (peer.ss_family != AF_UNSPEC) {
    // If nobody listens on a port of this host, the kernel may pick it for the caller's own end.
    const sockaddr_storage own = name_of(socket);
    return std::ranges::equal(bytes_of(own), bytes_of(peer)) ? ECONNREFUSED : 0;
  }
  int error = 0;
  socklen_t size = sizeof(error);
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error != 0 ? error : EINPROGRESS;
}

bool is_acknowledged(const Descriptor& socket) {
  int bytes = 0;
  return ::ioctl(socket.get(), TIOCOUTQ, &bytes) != 0 || bytes == 0;
}

bool has_unread(const Descriptor& socket) {
  int bytes = 0;
  return ::ioctl(socket.get(), FIONREAD, &bytes) == 0 && bytes != 0;
}

bool has_hung_up(const Descriptor& socket) {
  pollfd end{socket.get(), POLLRDHUP, 0};
  return ::poll(&end, 1, 0) > 0;
}

bool is_in_transit(const Descriptor& socket) {
  const tcp_info info = info_of(socket);
  if (info.tcpi_unacked != 0) return true;
  // With bytes left over and none on the wire, it is the reader that holds them up.
  return info.tcpi_total_retrans != 0 &&
         std::chrono::milliseconds(info.tcpi_last_data_sent) < 300ms && is_acknowledged(socket);
}

bool is_retransmitting(const Descriptor& socket) { return info_of(socket).tcpi_retransmits != 0; }

std::chrono::milliseconds longest_silence(std::chrono::milliseconds host_timeout) {
  return std::min(host_timeout, forever) / 3 * 2;
}

bool has_gone_silent(const Descriptor& socket, std::chrono::milliseconds host_timeout) {
  const tcp_info info = info_of(socket);
  const std::chrono::milliseconds silence(
      std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  return host_timeout != 0ms && info.tcpi_probes + info.tcpi_retransmits >= 2 &&
         silence > longest_silence(host_timeout);
}

void tune(const Descriptor& socket, Traffic traffic, std::chrono::milliseconds host_timeout) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (host_timeout == 0ms) return;
  constexpr int probes = 15;
  const auto seconds_apart = std::clamp<std::int64_t>(host_timeout / probes / 1s, 1, INT16_MAX);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds_apart);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds_apart);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
  // This limit also ends a healthy connection whose reader leaves it full for that long.
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
             traffic == Traffic::control ? longest_silence(host_timeout).count() : 0);
}

bool means_unreachable(int error_number) {
  // A connection that times out reports the last ICMP error instead, if a firewall sent any.
  constexpr std::array errors{ETIMEDOUT, EHOSTUNREACH, ENETUNREACH, EHOSTDOWN,  ENETDOWN,
                              ENONET,    ECONNREFUSED, EACCES,      ENOPROTOOPT};
  return std::ranges::find(errors, error_number) != errors.end();
}

}  // namespace uvcoll::detail
