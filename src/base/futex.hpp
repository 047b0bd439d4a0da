#pragma once

// Sleeping on a word of memory. Unlike a condition variable it holds no lock of its own, so it is
// sound in a forked child, and beneath a signal handler that calls `exit`.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace uvcoll::detail {

/// Sleeps while the first 32 bits of `word` are `expected`. It may return early.
inline void futex_wait(const void* word, std::uint32_t expected, std::chrono::nanoseconds most) {
  constexpr std::int64_t per_second = 1'000'000'000;
  const std::int64_t nanoseconds = std::max<std::int64_t>(most.count(), 0);
  const timespec timeout{nanoseconds / per_second, nanoseconds % per_second};
  const int earlier_error = errno;
  ::syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &timeout);
  errno = earlier_error;  // A lock may be taken between a failed call and the look at its error.
}

inline void futex_wake(const void* word, int sleepers) {
  ::syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, sleepers);
}

}  // namespace uvcoll::detail
