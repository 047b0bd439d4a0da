#pragma once

// How an interpreter that hosts the library ends the waits that have no future, which are those of
// joining and of `spawn`. Its check may throw, and the exception reaches the caller unchanged.

#include <atomic>
#include <chrono>

namespace uvcoll::detail {

inline constinit std::atomic<void (*)()> interrupt_check = nullptr;

/// The longest that such a wait sleeps, unless a signal wakes it.
inline constexpr std::chrono::milliseconds interrupt_period{100};

inline void check_interrupt() {
  if (const auto check = interrupt_check.load()) check();
}

}  // namespace uvcoll::detail
