#pragma once

#include <chrono>
#include <cstdint>
#include <uvcoll/options.hpp>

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

/// How a thread waits for a peer before it sleeps, since waking costs tens of microseconds.
///
/// With a core to itself it spins, and yields now and then to find out whether that is still so.
/// On a shared core it yields at once, unless a brief spin is likely to be enough.
class Backoff {
 public:
  struct Policy {
    Wait wait;
    bool over_quota;  // Spinning would use up the time that others need for their work.
  };

  enum class Next : std::uint8_t {
    look,
    attend,  // Look, and also see to whatever else a long wait must not leave undone.
    sleep,
  };

  explicit Backoff(const Policy& policy) noexcept : policy_(policy) {}

  /// About what a switch of threads costs.
  static constexpr unsigned spins_per_switch = 48;

  /// Passes a moment. On a shared core, `worthwhile_spins()` says for how long those who are
  /// awaited can get on without it, and nobody else needs it.
  template <class Guess>
  Next pause(Guess worthwhile_spins) {
    if (policy_.wait == Wait::sleep) return Next::sleep;
    if (!shares_core) {
      if (++spins_ % spins_per_look_at_clock == 0) return spin_on();
    } else {
      if (spins_++ == 0) {
        spins_allowed_ = worthwhile_spins();
        shares_core = ++waits_with_no_yield < 256;
      }
      if (spins_ > spins_allowed_) return share_core();
    }
    relax();
    return Next::look;
  }

  void renew() noexcept {
    spins_ = yields_ = 0;
    began_ = {};
  }

 private:
  static constexpr unsigned spins_per_look_at_clock = 64;
  static inline thread_local constinit bool shares_core = false;
  static inline thread_local constinit unsigned waits_with_no_yield = 0;

  Next spin_on() noexcept;
  Next share_core() noexcept;
  Clock::duration waited() noexcept;
  bool is_time_to_attend(Clock::duration waited) noexcept;

  const Policy& policy_;
  unsigned spins_ = 0;
  unsigned spins_allowed_ = 0;
  unsigned yields_ = 0;
  Clock::time_point began_;
  // Since then.
  Clock::duration attends_at_{};
  Clock::duration yields_since_{};
};

}  // namespace uvcoll::detail
