#include "transport/control/local_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <optional>
#include <random>

namespace uvcoll::detail {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

class Address {
 public:
  Address(JobId job, int rank) {
    address_.sun_family = AF_UNIX;
    // The leading zero byte is what makes the name abstract.
    const auto name = fmt::format_to_n(&address_.sun_path[1], sizeof(address_.sun_path) - 1,
                                       "uvcoll-{:016x}-{}", job, rank);
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size);
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{};
  socklen_t size_;
};

Descriptor open_socket() {
  return Descriptor::open(::socket, AF_UNIX, SOCK_STREAM | socket_flags, 0)
      .or_throw("open a socket");
}

std::optional<ucred> credentials_behind(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

}  // namespace

bool leads_to_own_user(const Descriptor& socket) {
  int family = AF_UNSPEC;
  socklen_t size = sizeof(family);
  ::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
  const std::optional<ucred> peer = family == AF_UNIX ? credentials_behind(socket) : std::nullopt;
  return peer && peer->uid == ::geteuid();
}

JobId new_job_id() {
  std::random_device random;
  return std::uniform_int_distribution<JobId>()(random);
}

Descriptor claim_name(JobId job, int number) {
  Descriptor socket = open_socket();
  const Address address(job, number);
  return ::bind(socket.get(), address.get(), address.size()) == 0 ? std::move(socket)
                                                                  : Descriptor();
}

Descriptor try_to_listen_as(JobId job, int rank) {
  Descriptor listener = claim_name(job, rank);
  if (listener ? ::listen(listener.get(), SOMAXCONN) != 0 : errno != EADDRINUSE) {
    throw_errno("listen for the other ranks");
  }
  return listener;
}

Descriptor listen_as(JobId job, int rank) {
  Descriptor listener = try_to_listen_as(job, rank);
  if (!listener) throw_errno("listen for the other ranks");
  return listener;
}

bool listens_as(int fd, JobId job, int rank) {
  const Address expected(job, rank);
  sockaddr_un actual{};
  socklen_t size = sizeof(actual);
  return ::getsockname(fd, reinterpret_cast<sockaddr*>(&actual), &size) == 0 &&
         size == expected.size() && std::memcmp(&actual, expected.get(), size) == 0;
}

Descriptor accept_connection(const Descriptor& listener, Users users) {
  while (true) {
    Descriptor socket = Descriptor::open(::accept4, listener.get(), nullptr, nullptr, socket_flags);
    if (socket) {
      if (users == Users::any || leads_to_own_user(socket)) return socket;
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
      throw_errno("accept another rank's connection");
    } else if (errno != EINTR && errno != ECONNABORTED) {
      return {};
    }
  }
}

Connection connect_to(JobId job, int rank, Users users) {
  Descriptor socket = open_socket();
  const Address address(job, rank);
  if (::connect(socket.get(), address.get(), address.size()) != 0) {
    if (errno != EAGAIN && errno != ECONNREFUSED) throw_errno("connect to another rank");
    return {{}, errno == EAGAIN};
  }
  if (users == Users::own && !leads_to_own_user(socket)) return {};
  return {std::move(socket)};
}

pid_t process_behind(const Descriptor& socket) {
  return credentials_behind(socket).value_or(ucred{}).pid;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  const OpeningDescriptors opening;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, ends.data()) != 0) {
    throw_errno("open a socket pair");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace uvcoll::detail
