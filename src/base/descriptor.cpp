#include "base/descriptor.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {

void throw_errno(std::string_view attempt) {
  const int code = errno;
  throw Error(fmt::format("could not {}: {}{}", attempt, std::generic_category().message(code),
                          code == EMFILE ? " (raise `ulimit -n`)" : ""));
}

bool write_all(int fd, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

Pipe Pipe::open(int flags) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), flags | O_CLOEXEC) != 0) throw_errno("open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace uvcoll::detail
