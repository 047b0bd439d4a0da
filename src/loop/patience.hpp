#pragma once

#include <chrono>

namespace uvcoll::detail {

using Clock = std::chrono::steady_clock;

/// Tells the processor that this is a spin.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether the cgroup's CPU quota is too small for this many ranks to spin.
bool exceeds_cpu_quota(int ranks);

/// How a thread waits for a peer before it sleeps. Waking costs tens of microseconds, so it first
/// spins, and then yields; it skips the spin while it shares its core.
class Patience {
 public:
  explicit Patience(bool frugal) noexcept : most_yields_(frugal ? 20 : 600) {}

  /// Passes a moment. False once it is time to sleep.
  bool pause() noexcept {
    if (spins_ < most_spins && !shares_core) {
      ++spins_;
      relax();
      return true;
    }
    return yield();
  }

  void renew() noexcept { spins_ = yields_ = 0; }

 private:
  static constexpr int most_spins = 100;
  static inline thread_local constinit bool shares_core = false;

  bool yield() noexcept;

  int most_yields_;
  int spins_ = 0;
  int yields_ = 0;
  Clock::time_point first_yield_;
};

}  // namespace uvcoll::detail
