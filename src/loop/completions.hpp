#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <unordered_set>
#include <utility>

#include "base/clock.hpp"
#include "base/fair_mutex.hpp"
#include "base/futex.hpp"
#include "loop/event_loop.hpp"
#include "loop/future_state.hpp"

namespace uvcoll::detail {

/// Where results meet those who wait for them: sleeping threads, and continuations. These run one
/// at a time, with the lock released. Every member needs the lock.
class Completions {
 public:
  void settle(FutureState& state) noexcept {
    if (!state.observers.empty()) state.tell_observers();
    state.ready = true;
    state.ready_at = ++settled_;
    if (state.dependent != nullptr) {
      state.dependent->takes_first ? settle_first_of(*state.dependent) : state.leave_dependent();
    }
    if (state.continuation || state.dropped) due_.push(state);
    wake_sleepers();
  }

  /// For a state that `takes_first`: it lets go of all its inputs.
  void settle_first_of(FutureState& state) noexcept;

  /// Queues the continuation of a state that is ready.
  void defer(FutureState& state) noexcept { due_.push(state); }

  [[nodiscard]] bool can_run() const noexcept { return !due_.empty() && unclaimed(); }
  [[nodiscard]] bool idle() const noexcept { return due_.empty() && unclaimed(); }

  [[nodiscard]] bool runs_here() const noexcept { return runner_ == this_thread_id(); }

  /// Runs the continuations that are due now.
  void run_due(Lock& lock);
  /// Runs a ready state's continuation here. If another thread is running one, it is queued.
  void run_or_defer(Lock& lock, FutureState& state);
  /// Waits until no other thread runs a continuation, for a second at most: that one may be waiting
  /// for this thread. The turn is then the caller's, for as long as it keeps the lock.
  bool await_turn(Lock& lock);
  /// Runs `action` here as a continuation, if its turn comes.
  bool run_soon(Lock& lock, const std::function<void()>& action);
  /// With the turn: runs the first due continuation of one of `posters`, if there is one, ahead of
  /// all others.
  bool run_first_of(Lock& lock, const std::unordered_set<Poster>& posters);
  /// For a thread that will never return from the continuation that it may be running.
  void give_up_turn() noexcept;

  /// Sleeps until something is settled, or for no reason.
  void sleep(Lock& lock, Deadline deadline);
  /// The same on `futex`, which other processes may wake too.
  void sleep(Lock& lock, Deadline deadline, const SharedFutex& futex);
  [[nodiscard]] bool has_sleepers() const noexcept { return sleepers_ != 0; }
  void wake_sleepers() noexcept {
    if (asleep_) wake_threads();
    if (sleeping_loop_ != nullptr) std::exchange(sleeping_loop_, nullptr)->wake();
  }
  /// This one needs no lock.
  void interrupt_sleepers() noexcept;
  /// With no library thread, a waiter sleeps in the loop instead, and must be woken there.
  void set_sleeping_loop(EventLoop* loop) noexcept { sleeping_loop_ = loop; }

 private:
  [[nodiscard]] bool unclaimed() const noexcept { return runner_ == 0 && next_runners_ == 0; }
  [[nodiscard]] bool runs_elsewhere() const noexcept { return runner_ != 0 && !runs_here(); }
  template <class Action>
  void take_turn(Lock& lock, const Action& action);
  template <class Sleep>
  void sleep_unlocked(Lock& lock, const Sleep& sleep);
  void wake_threads() noexcept;

  RequestQueue due_;
  RequestQueue batch_;  // What `run_due` has yet to run. It is the runner's, and needs no lock.
  std::uint64_t settled_ = 0;
  std::uintptr_t runner_ = 0;
  int next_runners_ = 0;      // In `await_turn`. They go first, or a busy task would starve them.
  bool was_put_off_ = false;  // By `run_or_defer`, whose later calls must not overtake that one.
  int sleepers_ = 0;
  bool asleep_ = false;  // Some of them have not been woken yet.
  EventLoop* sleeping_loop_ = nullptr;
  std::atomic<std::uint32_t> wake_ups_ = 0;
  std::atomic<int> shared_sleepers_ = 0;
  std::atomic<std::atomic<std::uint32_t>*> shared_wake_ups_ = nullptr;  // While there are any.
};

}  // namespace uvcoll::detail
