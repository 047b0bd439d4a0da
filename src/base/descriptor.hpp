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

namespace uvcoll::detail {

/// Throws an `Error` that says what could not be done, and why according to `errno`.
[[noreturn]] void throw_errno(std::string_view attempt);

/// Writes every byte, waiting for as long as that takes. If it cannot, `errno` says why.
[[nodiscard]] bool write_all(int fd, std::span<const std::byte> bytes);

/// An open file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) noexcept : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    const Descriptor replaced(std::exchange(fd_, std::exchange(other.fd_, -1)));
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  /// Takes what a system call returned, or throws if it failed.
  static Descriptor checked(int fd, std::string_view attempt) {
    if (fd < 0) throw_errno(attempt);
    return Descriptor(fd);
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  int fd_ = -1;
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
