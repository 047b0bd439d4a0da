#pragma once

#include <condition_variable>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "loop/event_loop.hpp"
#include "loop/fair_mutex.hpp"
#include "loop/future_state.hpp"

namespace uvcoll::detail {

/// Where results meet those who wait for them: sleeping threads, and continuations. These run one
/// at a time, with the lock released. Every member needs the lock.
class Completions {
 public:
  /// Whether this thread is running a continuation, and so must not wait.
  static bool inside_continuation() noexcept { return depth != 0; }

  void settle(FutureState& state) noexcept {
    state.ready = true;
    state.dependent = nullptr;
    if (state.continuation || state.dropped) due_.push(state);
    wake_sleepers();
  }

  /// Queues the continuation of a state that is ready.
  void defer(FutureState& state) noexcept { due_.push(state); }

  [[nodiscard]] bool can_run() const noexcept { return !due_.empty() && unclaimed(); }
  [[nodiscard]] bool idle() const noexcept { return due_.empty() && unclaimed(); }

  /// Runs the continuations that are due now.
  void run_due(Lock& lock);
  /// Runs one ready state's continuation on this thread, once no other thread is running any.
  void run_now(Lock& lock, FutureState& state);

  /// Sleeps until something is settled, or for no reason.
  void sleep(Lock& lock, Deadline deadline);
  [[nodiscard]] bool has_sleepers() const noexcept { return sleepers_ != 0; }
  void wake_sleepers() noexcept {
    if (has_sleepers()) changed_.notify_all();
    if (sleeping_loop_ != nullptr) std::exchange(sleeping_loop_, nullptr)->wake();
  }
  /// With no library thread, a waiter sleeps in the loop instead, and must be woken there.
  void set_sleeping_loop(EventLoop* loop) noexcept { sleeping_loop_ = loop; }

 private:
  [[nodiscard]] bool running() const noexcept { return runner_ != std::thread::id(); }
  [[nodiscard]] bool unclaimed() const noexcept { return !running() && next_runners_ == 0; }
  void run(Lock& lock, RequestQueue states);

  static inline thread_local constinit int depth = 0;

  RequestQueue due_;
  std::thread::id runner_;
  int next_runners_ = 0;  // In `run_now`. They go first, or a busy coroutine would starve them.
  int sleepers_ = 0;
  EventLoop* sleeping_loop_ = nullptr;
  std::condition_variable_any changed_;
};

}  // namespace uvcoll::detail
