#include "base/descriptor.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {

void throw_errno(std::string_view attempt) {
  const int code = errno;
  std::string_view advice;
  if (code == EMFILE) advice = " (raise `ulimit -n`)";
  if (code == EFBIG) advice = " (raise `ulimit -f`)";
  if (code == ENOMEM) advice = " (raise `ulimit -v`, if it is set)";
  throw Error(
      fmt::format("could not {}: {}{}", attempt, std::generic_category().message(code), advice));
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

bool within_file_size_limit(std::size_t size) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

void make_room_for_descriptors(std::size_t count) {
  const rlim_t needed = count + 128;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = std::min(needed, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

OpeningDescriptors::OpeningDescriptors() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) >= 0) continue;
    // It stays, since libuv opens descriptors at every fork. To reads, writes and `exec` it is as
    // closed as before.
    if (const int fd = ::open("/", O_PATH | O_CLOEXEC); fd > STDERR_FILENO) ::close(fd);
  }
}

void Descriptor::close() const noexcept {
  const ForkLock lock;
  set_close_on_fork(fd_, false);
  ::close(fd_);
}

Pipe Pipe::open(int flags) {
  const OpeningDescriptors opening;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), flags | O_CLOEXEC) != 0) throw_errno("open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace uvcoll::detail
