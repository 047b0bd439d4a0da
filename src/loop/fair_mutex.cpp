#include "loop/fair_mutex.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace uvcoll::detail {

void FairMutex::contend() noexcept {
  constexpr timespec look_again_after{0, 500'000};
  contenders_.fetch_add(1);
  while (locked_.exchange(1, std::memory_order_acquire) != 0) {
    ::syscall(SYS_futex, &locked_, FUTEX_WAIT_PRIVATE, 1, &look_again_after);
  }
  contenders_.fetch_sub(1, std::memory_order_relaxed);
}

void FairMutex::wake_contender() noexcept { ::syscall(SYS_futex, &locked_, FUTEX_WAKE_PRIVATE, 1); }

void FairMutex::step_back() noexcept {
  constexpr int most_yields = 1000;
  unlock();
  for (int yields = 0; yields != most_yields && contended(); ++yields) ::sched_yield();
  lock();
}

}  // namespace uvcoll::detail
