#include "base/fair_mutex.hpp"

#include <sched.h>

#include <uvcoll/errors.hpp>

#include "base/futex.hpp"
#include "base/process_hooks.hpp"

namespace uvcoll::detail {

bool FairMutex::contend(Deadline deadline) {
  constexpr std::chrono::microseconds look_again_after{500};
  if (held_here()) throw UsageError("a reduction function or signal handler must not call uvcoll");
  contenders_.fetch_add(1);
  while (!try_lock() && (!deadline || Clock::now() < *deadline)) {
    check_seal();
    if (const std::uintptr_t holder = holder_.load(std::memory_order_relaxed); holder != 0) {
      futex_wait(&holder_, static_cast<std::uint32_t>(holder), look_again_after);
    }
  }
  contenders_.fetch_sub(1, std::memory_order_relaxed);
  return held_here();
}

void FairMutex::throw_sealed() const {
  yield_to_exit();
  throw UsageError(seal_reason_.load());
}

void FairMutex::hand_over() noexcept {
  if (sealed()) return;
  holder_.store(0, std::memory_order_release);
  futex_wake(&holder_, 1);
}

void FairMutex::step_back() {
  constexpr int most_yields = 1000;
  unlock();
  for (int yields = 0; yields != most_yields && contended() && !sealed(); ++yields) ::sched_yield();
  lock();
}

void FairMutex::seal(const char* reason) noexcept {
  constexpr std::uintptr_t no_thread = 1;
  holder_ = no_thread;
  ++contenders_;  // Sends a holder that goes on to the slow paths, which look at the seal.
  seal_reason_ = reason;
}

}  // namespace uvcoll::detail
