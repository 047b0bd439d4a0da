#pragma once

// Sleeping on a word of memory. Unlike a condition variable it holds no lock of its own, so it is
// sound in a forked child, and beneath a signal handler that calls `exit`.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>
#include <memory>

namespace uvcoll::detail {

/// Sleeps while the first 32 bits of `word` are `expected`. It may return early.
inline void futex_wait(const void* word, std::uint32_t expected, std::chrono::nanoseconds most,
                       int operation = FUTEX_WAIT_PRIVATE) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const std::int64_t nanoseconds = std::max<std::int64_t>(most.count(), 0);
  const timespec timeout{nanoseconds / per_second, nanoseconds % per_second};
  const int earlier_error = errno;
  ::syscall(SYS_futex, word, operation, expected, &timeout);
  errno = earlier_error;  // A lock may be taken between a failed call and the look at its error.
}

inline void futex_wake(const void* word, int sleepers) {
  ::syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, sleepers);
}

/// A count of wake-ups in memory that processes share, and what it was when a sleep was decided on.
struct SharedFutex {
  static void wake(std::atomic<std::uint32_t>& wake_ups) {
    ++wake_ups;
    ::syscall(SYS_futex, &wake_ups, FUTEX_WAKE, INT_MAX);
  }

  void wait(std::chrono::nanoseconds most) const { futex_wait(word.get(), seen, most, FUTEX_WAIT); }

  std::shared_ptr<std::atomic<std::uint32_t>> word;  // It keeps the memory mapped.
  std::uint32_t seen;
};

}  // namespace uvcoll::detail
