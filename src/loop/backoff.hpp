#pragma once

#include "base/clock.hpp"

namespace uvcoll::detail {

/// Tells the processor that this is a spin.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// How a thread waits for a peer before it sleeps. Waking costs tens of microseconds, so it first
/// spins, and then yields. On a shared core it spins only briefly, and only if that can help.
class Backoff {
 public:
  explicit Backoff(bool over_quota) noexcept : most_yields_(over_quota ? 20 : 600) {}

  /// Passes a moment. False once it is time to sleep. `peers_run_elsewhere()` says whether those
  /// who are awaited can get on without this core.
  template <class Guess>
  bool pause(Guess peers_run_elsewhere) {
    if (shares_core ? spins_ < most_spins_when_sharing && peers_run_elsewhere()
                    : spins_ < most_spins) {
      ++spins_;
      relax();
      return true;
    }
    return yield();
  }

  void renew() noexcept { spins_ = yields_ = 0; }

 private:
  static constexpr int most_spins = 100;
  static constexpr int most_spins_when_sharing = 24;  // About what a switch of threads costs.
  static inline thread_local constinit bool shares_core = false;

  bool yield() noexcept;

  int most_yields_;
  int spins_ = 0;
  int yields_ = 0;
  Clock::time_point first_yield_;
};

}  // namespace uvcoll::detail
