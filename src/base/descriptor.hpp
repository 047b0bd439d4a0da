#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/process_hooks.hpp"

namespace uvcoll::detail {

/// Throws an `Error` that says what could not be done, and why according to `errno`.
[[noreturn]] void throw_errno(std::string_view attempt);

/// Writes every byte, waiting for as long as that takes. If it cannot, `errno` says why.
[[nodiscard]] bool write_all(int fd, std::span<const std::byte> bytes);

/// Growing a file past `ulimit -f` raises SIGXFSZ, even a file in memory.
bool within_file_size_limit(std::size_t size);

/// Raises `ulimit -n` to that many and some more, if it can. The limit is never put back, since by
/// then the job or another thread may rely on it.
void make_room_for_descriptors(std::size_t count);

/// Held while descriptors are made. No fork can then copy one that it does not yet know to close,
/// and none gets the number of a closed standard stream: the application's output would end up in
/// it, and libuv aborts on those numbers.
class OpeningDescriptors : ForkLock {
 public:
  OpeningDescriptors();
};

/// An open file descriptor. In a forked child it is closed, and has no number.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes over one that was inherited, or made under `OpeningDescriptors`.
  explicit Descriptor(int fd) noexcept : fd_(fd) { set_close_on_fork(fd, true); }
  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), forks_(other.forks_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    Descriptor replaced(std::move(other));
    std::swap(fd_, replaced.fd_);
    std::swap(forks_, replaced.forks_);
    return *this;
  }
  ~Descriptor() {
    if (*this) close();
  }

  /// Takes what `call(arguments...)` returns. If that fails it is empty, and `errno` says why.
  template <class Call, class... Arguments>
  static Descriptor open(Call call, Arguments... arguments) {
    const OpeningDescriptors opening;
    return Descriptor(static_cast<int>(call(arguments...)));
  }

  /// Throws if `open` has failed.
  Descriptor or_throw(std::string_view attempt) && {
    if (!*this) throw_errno(attempt);
    return std::move(*this);
  }

  [[nodiscard]] int get() const noexcept { return forks_ == fork_count() ? fd_ : -1; }
  explicit operator bool() const noexcept { return get() >= 0; }

 private:
  void close() const noexcept;

  int fd_ = -1;
  unsigned forks_ = fork_count();
};

/// Shared with the loop that watches it, or the queue that has yet to send it, so that it is never
/// closed under them.
using SharedDescriptor = std::shared_ptr<const Descriptor>;

inline SharedDescriptor share(Descriptor descriptor) {
  return std::make_shared<const Descriptor>(std::move(descriptor));
}

/// A reason for a sleeping loop to wake.
struct Interest {
  SharedDescriptor descriptor;
  bool readable = true;
  bool writable = false;
};

using Interests = std::vector<Interest>;

inline bool is_among(std::span<const Descriptor* const> ready, const Descriptor* descriptor) {
  return std::ranges::find(ready, descriptor) != ready.end();
}

inline iovec to_iovec(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

struct Pipe {
  /// Both ends are close-on-exec, and have `flags`.
  static Pipe open(int flags);

  Descriptor read_end;
  Descriptor write_end;
};

}  // namespace uvcoll::detail
