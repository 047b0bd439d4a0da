#include "transport/tcp/tcp_socket.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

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
  if (socket && use(socket, reinterpret_cast<const sockaddr*>(&address), length)) return socket;
  const int reason = errno;
  socket = {};
  errno = reason;
  return {};
}

Descriptor try_to_listen(const char* where, std::uint16_t port, const std::string& interface) {
  return open_for(
      *IpAddress::parse(where), port,
      [&](const Descriptor& socket, const sockaddr* address, socklen_t length) {
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);  // For a quick restart.
        set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        return (interface.empty() ||
                ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                             static_cast<socklen_t>(interface.size())) == 0) &&
               ::bind(socket.get(), address, length) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
      });
}

sockaddr_storage name_of(const Descriptor& socket, decltype(&::getsockname) query = ::getsockname) {
  sockaddr_storage address{};
  socklen_t length = sizeof(address);
  query(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return address;
}

}  // namespace

Descriptor listen_on_network(std::uint16_t port, const std::string& interface) {
  Descriptor listener = try_to_listen("::", port, interface);
  if (!listener && errno != EADDRINUSE) listener = try_to_listen("0.0.0.0", port, interface);
  if (!listener) throw_errno(fmt::format("listen on TCP port {}", port));
  return listener;
}

Descriptor listen_on_loopback() {
  Descriptor listener = try_to_listen("127.0.0.1", 0, "");
  if (!listener) listener = try_to_listen("::1", 0, "");
  if (!listener) throw_errno("listen on the loopback interface");
  return listener;
}

Descriptor reserve_port() {
  return open_for(*IpAddress::parse("0.0.0.0"), 0,
                  [](const Descriptor& socket, const sockaddr* address, socklen_t length) {
                    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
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

Descriptor start_connecting(const IpAddress& address, std::uint16_t port) {
  return open_for(address, port,
                  [](const Descriptor& socket, const sockaddr* to, socklen_t length) {
                    return ::connect(socket.get(), to, length) == 0 || errno == EINPROGRESS;
                  });
}

bool is_acknowledged(const Descriptor& socket) {
  int bytes = 0;
  return ::ioctl(socket.get(), TIOCOUTQ, &bytes) != 0 || bytes == 0;
}

bool is_connected(const Descriptor& socket) {
  return name_of(socket, ::getpeername).ss_family != AF_UNSPEC;
}

std::chrono::milliseconds longest_silence(std::chrono::milliseconds host_timeout) {
  return std::min(host_timeout, forever) / 5 * 2;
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
