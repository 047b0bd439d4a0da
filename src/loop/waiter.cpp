#include "loop/waiter.hpp"

#include <algorithm>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {

Waiter::Waiter(RankState& state, ProgressDriver& driver)
    : state_(state),
      driver_(driver),
      policy_{state.tuned.wait, state.network.crowding().over_quota} {}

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
  if (future.is_late && policy_.wait != Wait::spin) {
    const Deadline wake_at = poll_sources(state_.executor, lock, deadline);
    if (!future.ready) sleep(lock, wake_at);
    if (!future.ready && deadline && Clock::now() >= *deadline) {
      driver_.request_progress();
      return false;
    }
  }
  return drive_until(lock, [&future] { return future.ready; }, deadline);
}

unsigned Waiter::worthwhile_spins() {
  HostMemory* const host = state_.network.host_memory();
  if (host == nullptr) return 0;
  host->note_core();
  // In a crowd, a peer on another core is not running, and this core's ranks have yet to post.
  const bool gathers = state_.engine.gathers();
  const auto crowd = static_cast<unsigned>(state_.network.crowding().ranks_per_core);
  if ((!gathers && crowd > 1) || !state_.network.waits_for_other_cores(state_.waits(Sweep::lively)))
    return 0;
  return gathers ? crowd * Backoff::spins_per_switch : Backoff::spins_per_switch / 2;
}

void Waiter::attend(Lock& lock) {
  poll_sources(state_.executor, lock, std::nullopt);
  if (driver_.caller_may_run_loop()) {
    driver_.run_once(lock, Duration::zero());
  } else {
    driver_.request_progress();
  }
}

/// One may have become due while the lock was released.
bool Waiter::has_continuations_to_run() const {
  return !state_.waiter_drives() && !driver_.runs_continuations() && !ContinuationScope::active() &&
         state_.executor.completions.can_run();
}

void Waiter::sleep(Lock& lock, Deadline deadline) {
  if (!deadline && driver_.is_interrupted()) throw UsageError("a signal handler must not wait");
  if (!state_.waiter_drives() && driver_.caller_may_run_loop() && state_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline)
      most = std::max(Duration::zero(), std::chrono::floor<Duration>(*deadline - Clock::now()));
    driver_.run_once(lock, most);
  } else if (has_continuations_to_run() || (deadline && Clock::now() >= *deadline)) {
    return;
  } else if (HostMemory* host = state_.network.host_memory();
             host != nullptr && !state_.waiter_drives() && state_.engine.busy()) {
    sleep_for_peers(lock, *host, deadline);
  } else {
    driver_.request_progress();
    state_.executor.completions.sleep(lock, deadline);
  }
}

/// A peer on this host wakes this very thread, which is twice as quick as going through the loop.
void Waiter::sleep_for_peers(Lock& lock, HostMemory& host, Deadline deadline) {
  const SharedFutex futex = host.futex();
  const bool moved = state_.arm(Sleeper::waiter, interests_);
  const bool needs_loop = !interests_.empty();  // Only that can sleep on descriptors.
  interests_.clear();
  if (!moved) {
    needs_loop ? driver_.request_progress() : driver_.keep_watch();
    state_.executor.completions.sleep(lock, deadline, futex);
  }
  if (HostMemory* still = state_.network.host_memory()) still->expect_wake(Sleeper::nobody);
}

}  // namespace uvcoll::detail
