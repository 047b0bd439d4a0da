#include "transport/shm/datagram_bell.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

namespace uvcoll::detail {
namespace {

/// A zero byte and five hexadecimal digits.
constexpr std::size_t name_bytes = 6;

Descriptor open_datagram_socket() {
  return Descriptor::open(::socket, AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

}  // namespace

DatagramBell::DatagramBell() : socket_(share(open_datagram_socket().or_throw("open a socket"))) {
  sockaddr_un address{AF_UNIX, {}};
  socklen_t size = sizeof(address);
  auto* any = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket_->get(), any, sizeof(sa_family_t)) != 0 ||
      ::getsockname(socket_->get(), any, &size) != 0) {
    throw_errno("name a socket");
  }
  std::memcpy(&name_, &address.sun_path, name_bytes);
}

void DatagramBell::ring(Name other) const {
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(&address.sun_path, &other, name_bytes);
  const auto is_blocked = [&](const Descriptor& socket) {
    return ::sendto(socket.get(), "", 1, MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + name_bytes) < 0 &&
           errno == EAGAIN;
  };
  // Rings count against their sender until they are read, so a few hundred fill its buffer.
  if (is_blocked(*socket_)) is_blocked(open_datagram_socket());
}

void DatagramBell::drain() const {
  // Any more leave it readable, and a flood must not hold up the loop.
  for (int rings = 0; rings != 4; ++rings) {
    if (char ring = 0; ::recv(socket_->get(), &ring, 1, 0) < 0) return;
  }
}

}  // namespace uvcoll::detail
