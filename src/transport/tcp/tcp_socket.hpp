#pragma once

// TCP sockets. All are non-blocking and close-on-exec.

#include <chrono>
#include <cstdint>
#include <optional>
#include <uvcoll/options.hpp>

#include "base/descriptor.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// On IPv4 and IPv6, and every interface. If it cannot, it is empty and `errno` says why.
Descriptor try_to_listen_on_network(std::uint16_t port);

enum class ListenOn : std::uint8_t { loopback, network };

/// On a free port of `range`, for the `place`th of a host's `ranks`. Throws if there is none, or
/// too few for them all.
Descriptor listen_for_ranks(ListenOn where, PortRange range, std::size_t place, std::size_t ranks);
/// Keeps the kernel from giving a free port to anyone else, while a server may still listen on it
/// by its number. Empty if there is no such thing as a port here.
Descriptor reserve_port();

/// Where a socket's ends are; nothing for a Unix socket.
std::optional<IpAddress> own_address(const Descriptor& socket);
std::optional<IpAddress> peer_address(const Descriptor& socket);
std::uint16_t own_port(const Descriptor& socket);

/// Starts to connect. If it cannot, the descriptor is empty and `errno` says why.
Descriptor start_connecting(const IpAddress& address, std::uint16_t port,
                            const std::optional<IpAddress>& source);
/// How that went: 0 once it is connected, `EINPROGRESS` until then, or else why it failed.
int connection_error(const Descriptor& socket);

/// Whether the peer's kernel has all that was written.
bool is_acknowledged(const Descriptor& socket);
bool has_unread(const Descriptor& socket);
/// Whether all that the peer will ever send has come, read or not.
bool has_hung_up(const Descriptor& socket);
/// Whether something is on the wire, or was a moment ago on a connection that has lost packets.
bool is_in_transit(const Descriptor& socket);
/// Whether the kernel is sending something again, after it went unacknowledged.
bool is_retransmitting(const Descriptor& socket);

/// How long a host may be silent before its connections fail, for that to be known within
/// `host_timeout`. The kernel probes once a second at most, and this must leave it several tries.
std::chrono::milliseconds longest_silence(std::chrono::milliseconds host_timeout);
/// Whether the host has left several tries unanswered, and been silent for that long. The kernel's
/// own limit does not do, since it starts over if something is sent during the silence.
bool has_gone_silent(const Descriptor& socket, std::chrono::milliseconds host_timeout);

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
