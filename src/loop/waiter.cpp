#include "loop/waiter.hpp"

#include <algorithm>
#include <uvcoll/errors.hpp>

#include "base/cpu_quota.hpp"

namespace uvcoll::detail {

Waiter::Waiter(RankState& state, ProgressDriver& driver)
    : state_(state),
      driver_(driver),
      over_quota_(state.world > 1 && exceeds_cpu_quota(state.world)) {}

void Waiter::poll(Lock& lock) {
  if (Completions::inside_continuation()) return;
  if (driver_.caller_may_run_loop()) driver_.run_once(lock, Duration::zero());
  state_.step(lock);
  driver_.after_use();
}

bool Waiter::wait(Lock& lock, const FutureState& future, Deadline deadline) {
  if (future.ready) return true;
  if (Completions::inside_continuation()) {
    throw UsageError(
        "a continuation or a coroutine must not wait, since nothing else can run meanwhile; "
        "return the future from it, or co_await it");
  }
  driver_.before_wait();
  return drive_until(lock, [&future] { return future.ready; }, deadline);
}

void Waiter::sleep(Lock& lock, Deadline deadline) {
  if (!state_.waiter_drives && driver_.caller_may_run_loop() && state_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline)
      most = std::max(Duration::zero(), std::chrono::floor<Duration>(*deadline - Clock::now()));
    driver_.run_once(lock, most);
  } else if (!deadline || Clock::now() < *deadline) {
    driver_.request_progress();
    state_.completions.sleep(lock, deadline);
  }
}

}  // namespace uvcoll::detail
