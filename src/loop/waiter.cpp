#include "loop/waiter.hpp"

#include <algorithm>
#include <uvcoll/errors.hpp>

#include "base/cpu_quota.hpp"
#include "loop/backoff.hpp"

namespace uvcoll::detail {

Waiter::Waiter(RankState& state, ProgressDriver& driver)
    : state_(state),
      driver_(driver),
      over_quota_(state.world > 1 && exceeds_cpu_quota(state.world)) {}

void Waiter::poll(Lock& lock) {
  if (Completions::inside_continuation()) return;
  if (driver_.lets_caller_turn()) driver_.turn(lock, Duration::zero());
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

void Waiter::wait_until_ready(Lock& lock, const FutureState& future) {
  drive_until(lock, [&future] { return future.ready; });
}

void Waiter::wait_for_continuations(Lock& lock, const FutureState& future) {
  drive_until(lock, [&] { return future.ready || state_.completions.idle(); });
}

void Waiter::wait_until_idle(Lock& lock) {
  state_.collect();
  drive_until(lock, [this] { return !state_.engine.busy() && state_.completions.idle(); });
}

template <class Done>
bool Waiter::drive_until(Lock& lock, Done done, Deadline deadline) {
  const auto overdue = [&] { return deadline && Clock::now() >= *deadline; };
  const auto peers_run_elsewhere = [this] {
    return state_.network.waits_for_other_cores(state_.waits());
  };
  do {
    if (!state_.waiter_drives) {
      state_.waiter_drives = true;
      for (Backoff backoff(over_quota_); !done(); state_.mutex.give_way()) {
        if (state_.step(lock)) {
          backoff.renew();
        } else if (!backoff.pause(peers_run_elsewhere)) {
          break;
        } else if (driver_.wants_watching()) {
          driver_.request_progress();
        }
        if (done() || overdue()) break;
      }
      state_.waiter_drives = false;
    }
    if (!done()) sleep(lock, deadline);
  } while (!done() && !overdue());
  // Another waiter, if there is one, takes over what is left.
  state_.completions.wake_sleepers();
  driver_.after_use();
  return done();
}

void Waiter::sleep(Lock& lock, Deadline deadline) {
  if (!state_.waiter_drives && driver_.lets_caller_turn() && state_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline)
      most = std::max(Duration::zero(), std::chrono::floor<Duration>(*deadline - Clock::now()));
    driver_.turn(lock, most);
  } else if (!deadline || Clock::now() < *deadline) {
    driver_.request_progress();
    state_.completions.sleep(lock, deadline);
  }
}

}  // namespace uvcoll::detail
