#pragma once

// TCP sockets. All are non-blocking and close-on-exec.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// On IPv4 and IPv6, on every interface or on the one named. Port 0 picks a free one.
Descriptor listen_on_network(std::uint16_t port, const std::string& interface);
Descriptor listen_on_loopback();
/// Keeps the kernel from giving a free port to anyone else, while a server may still listen on it
/// by its number. Empty if there is no such thing as a port here.
Descriptor reserve_port();

/// Where a socket's ends are; nothing for a Unix socket.
std::optional<IpAddress> own_address(const Descriptor& socket);
std::optional<IpAddress> peer_address(const Descriptor& socket);
std::uint16_t own_port(const Descriptor& socket);

/// Starts to connect. If it cannot, the descriptor is empty and `errno` says why.
Descriptor start_connecting(const IpAddress& address, std::uint16_t port);
bool is_connected(const Descriptor& socket);
/// Whether the peer's kernel has all that was written.
bool is_acknowledged(const Descriptor& socket);

/// How long a host may be silent before its connections fail, for that to be known within
/// `host_timeout`. It is less than half, since the wait starts over if something is sent during it.
std::chrono::milliseconds longest_silence(std::chrono::milliseconds host_timeout);

enum class Traffic : std::uint8_t {
  control,  // So little that it never waits for the peer to read.
  payload,
};

/// Sends without delay, and has the kernels probe each other, so that a host that has vanished is
/// noticed and a rank that is merely busy or stopped is not. Does nothing to a Unix socket.
void tune(const Descriptor& socket, Traffic traffic, std::chrono::milliseconds host_timeout);

/// Whether a connection's `errno` says that the host, and not just its process, is out of reach.
bool means_unreachable(int error_number);

}  // namespace uvcoll::detail
