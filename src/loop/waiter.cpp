#include "loop/waiter.hpp"

#include <algorithm>
#include <uvcoll/errors.hpp>

#include "base/cpu_quota.hpp"

namespace uvcoll::detail {

Waiter::Waiter(RankState& state, ProgressDriver& driver)
    : state_(state),
      driver_(driver),
      over_quota_(state.world > 1 && exceeds_cpu_quota(state.world)) {}

bool Waiter::poll(Lock& lock) {
  if (ContinuationScope::active()) return false;
  bool moved = state_.step(lock);
  if (driver_.caller_may_run_loop()) {
    driver_.run_once(lock, Duration::zero());
    moved = state_.step(lock) || moved;
  }
  driver_.after_use();
  return moved;
}

bool Waiter::wait(Lock& lock, const FutureState& future, Deadline deadline) {
  if (future.ready) return true;
  if (ContinuationScope::active()) refuse_to_wait();
  driver_.before_wait();
  return drive_until(lock, [&future] { return future.ready; }, deadline);
}

void Waiter::sleep(Lock& lock, Deadline deadline) {
  if (!deadline && driver_.is_interrupted()) throw UsageError("a signal handler must not wait");
  if (!state_.waiter_drives() && driver_.caller_may_run_loop() && state_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline)
      most = std::max(Duration::zero(), std::chrono::floor<Duration>(*deadline - Clock::now()));
    driver_.run_once(lock, most);
  } else if (!state_.waiter_drives() && !driver_.runs_continuations() &&
             !ContinuationScope::active() && state_.executor.completions.can_run()) {
    return;  // It became due while the lock was released.
  } else if (!deadline || Clock::now() < *deadline) {
    driver_.request_progress();
    state_.executor.completions.sleep(lock, deadline);
  }
}

}  // namespace uvcoll::detail
