#pragma once

#include <optional>

#include "base/clock.hpp"
#include "loop/future_state.hpp"
#include "loop/progress_driver.hpp"
#include "loop/rank_state.hpp"

namespace uvcoll::detail {

/// How the application's threads wait. One of them at a time advances the calls itself, which is
/// far quicker than being woken, and the others sleep. Every member needs the rank's lock.
class Waiter {
 public:
  using Deadline = std::optional<Clock::time_point>;

  Waiter(RankState& state, ProgressDriver& driver);

  /// Does what can be done without waiting.
  void poll(Lock& lock);
  /// For the application's own waits. False if the deadline came first.
  bool wait(Lock& lock, const FutureState& future, Deadline deadline);

  // For the waits of destructors.

  void wait_until_ready(Lock& lock, const FutureState& future);
  /// Waits on no peer: gives up once no continuation is left that could make it ready.
  void wait_for_continuations(Lock& lock, const FutureState& future);
  /// Until every call has finished and every continuation has run.
  void wait_until_idle(Lock& lock);

 private:
  template <class Done>
  bool drive_until(Lock& lock, Done done, Deadline deadline = std::nullopt);
  void sleep(Lock& lock, Deadline deadline);

  RankState& state_;
  ProgressDriver& driver_;
  const bool over_quota_;
};

}  // namespace uvcoll::detail
