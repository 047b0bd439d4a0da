#pragma once

#include "base/clock.hpp"
#include "loop/backoff.hpp"
#include "loop/future_state.hpp"
#include "loop/imports.hpp"
#include "loop/progress_driver.hpp"
#include "loop/rank_state.hpp"

namespace uvcoll::detail {

/// How the application's threads wait. One of them at a time advances the calls itself, which is
/// far quicker than being woken, and the others sleep. Every member needs the rank's lock.
class Waiter {
 public:
  Waiter(RankState& state, ProgressDriver& driver);

  /// Does what can be done without waiting, and says whether that was anything.
  bool poll(Lock& lock);
  /// For the application's own waits, which a continuation may not make.
  bool wait(Lock& lock, const FutureState& future, Deadline deadline);
  /// Advances calls and runs continuations until `done()`. False if the deadline came first.
  template <class Done>
  bool drive_until(Lock& lock, const Done& done, Deadline deadline = std::nullopt);

 private:
  unsigned worthwhile_spins();
  void attend(Lock& lock);
  [[nodiscard]] bool has_continuations_to_run() const;
  void sleep(Lock& lock, Deadline deadline);
  void sleep_for_peers(Lock& lock, HostMemory& host, Deadline deadline);

  RankState& state_;
  ProgressDriver& driver_;
  const Backoff::Policy policy_;
  Interests interests_;
};

template <class Done>
bool Waiter::drive_until(Lock& lock, const Done& done, Deadline deadline) {
  Executor& executor = state_.executor;
  const auto overdue = [&] { return deadline && Clock::now() >= *deadline; };
  const auto guess = [this] { return worthwhile_spins(); };
  do {
    if (!state_.waiter_drives()) {
      state_.spinning_waiter = this_thread_id();
      for (Backoff backoff(policy_); !done(); executor.mutex.give_way()) {
        if (state_.step(lock, Sweep::lively)) {
          backoff.renew();
        } else if (const auto next = backoff.pause(guess); next == Backoff::Next::sleep) {
          break;
        } else if (next == Backoff::Next::attend || state_.network.wants_watching()) {
          if (!state_.engine.busy()) break;  // Then it is no peer that it waits for.
          attend(lock);
        }
        if (done() || overdue()) break;
      }
      state_.spinning_waiter = 0;
    }
    if (done()) break;
    const Deadline wake_at = poll_sources(executor, lock, deadline);
    if (!done()) sleep(lock, wake_at);
  } while (!done() && !overdue());
  executor.mutex.check_seal();  // A reduction function may have forked.
  // Another waiter, if there is one, takes over what is left.
  executor.completions.wake_sleepers();
  driver_.after_use();
  return done();
}

}  // namespace uvcoll::detail
