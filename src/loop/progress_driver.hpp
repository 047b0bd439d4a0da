#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <uvcoll/options.hpp>

#include "base/thread.hpp"
#include "loop/application_loop.hpp"
#include "loop/event_loop.hpp"
#include "loop/rank_state.hpp"

namespace uvcoll::detail {

/// Runs a rank's libuv loop, which finishes the calls that nobody is waiting for, reads the
/// control channels and keeps time. Every member needs the rank's lock.
///
/// Waking the loop's thread for each call would cost more than most calls take. So while calls are
/// recent it wakes by itself every few milliseconds, and is woken only when that is too slow.
class ProgressDriver {
 public:
  explicit ProgressDriver(RankState& state);

  /// `owner` keeps the state alive for as long as the application's loop may use it.
  void start(const Options& options, const std::shared_ptr<void>& owner);
  /// For a job that is over: delivers what the control channels still hold, closes everything and
  /// joins the thread. False if that is not done by the deadline, or is another thread's to do.
  bool stop(Lock& lock, Deadline deadline);
  /// For a job with no thread whose last handle has gone, and that no wait may ever advance again:
  /// starts one that finishes its calls, but leaves continuations to the application's threads.
  void close_in_background();
  /// False if the thread has not ended by the deadline.
  bool join_thread(Lock& lock, Deadline deadline);

  /// For unloading: takes the handles off the application's loop, whatever they still wait for.
  void leave_app_loop();

  // For a thread that has called `exit`.

  /// It will never return to what it was doing, so others may drive, and so may it, afresh.
  void take_over();
  /// Ends the thread, and leaves the job to its callers.
  void dismiss_thread();
  /// The same, and the loop never runs again. Nothing is closed.
  void halt();
  /// With the lock sealed: waits for the thread to run into that, and end.
  void end_sealed_thread(Deadline deadline);

  /// Whether everything is closed. It needs no lock.
  [[nodiscard]] bool stopped() const noexcept { return stopped_; }
  [[nodiscard]] bool halted() const noexcept { return halted_; }
  [[nodiscard]] bool has_thread() const noexcept { return has_thread_; }
  [[nodiscard]] bool has_app_loop() const noexcept { return app_loop_.has_value(); }
  [[nodiscard]] bool runs_continuations() const noexcept {
    return has_thread_ && !thread_only_closes_;
  }
  [[nodiscard]] bool is_up_to_callers() const noexcept { return !has_thread_ && !app_loop_; }

  /// A thread has posted `bytes`, and is leaving.
  void after_post(std::size_t bytes) {
    if (bytes > small_call && overlap_credit_ != 0) {
      hand_over_large_call();
    } else {
      after_use();
    }
  }

  /// A thread is about to wait.
  void before_wait() {
    if (handed_over_at_) reassess_overlap();
  }

  /// A thread is leaving; what remains should be seen to soon.
  void after_use() {
    ++uses_;
    if (!polling_ || state_.network.wants_watching()) request_progress();
  }

  /// What remains should be seen to now.
  void request_progress();
  /// A waiter sees to the calls, but the loop must still keep time and read the control channels.
  void keep_watch();

  /// Whether the calling thread may `run_once`: there is no thread for it, and nobody else is.
  [[nodiscard]] bool caller_may_run_loop() const noexcept { return !has_thread_ && loop_is_free(); }

  /// With no thread, a rank that always finds a message would never hear of a new sender's link.
  void look_for_links(Lock& lock);

  /// Whether a signal handler has interrupted the very thread that is driving.
  [[nodiscard]] bool is_interrupted() const noexcept {
    return state_.spinning_waiter == this_thread_id() || (loop_ && loop_->sleeps_here());
  }

  /// Sleeps in the loop once, for `most` at most, and handles what woke it. Returns how long the
  /// next sleep could be, if all stays quiet.
  EventLoop::Timeout run_once(Lock& lock, EventLoop::Timeout most);

 private:
  /// A call up to this size is wholly written when it is posted, so no peer waits for the loop.
  static constexpr std::size_t small_call = 16 * KiB;

  [[nodiscard]] bool loop_is_free() const noexcept { return loop_ && !running_ && !halted_; }

  void start_thread();
  void hand_over_large_call();
  void reassess_overlap();
  void wake();

  void run_thread();
  void run_for_app();
  void work_in_background(Lock& lock);
  EventLoop::Timeout sleep_in_loop(Lock& lock, EventLoop::Timeout most);
  EventLoop::Timeout prepare_sleep();
  bool tick_if_due();
  void shut_down(Lock& lock, Deadline deadline);

  RankState& state_;
  Completions& completions_;
  const Duration poll_period_;
  std::optional<EventLoop> loop_{std::in_place};
  std::optional<ApplicationLoop> app_loop_;
  Thread thread_;
  sigset_t starters_mask_{};
  bool has_thread_ = false;
  bool thread_only_closes_ = false;
  bool joining_ = false;
  bool dismissed_ = false;
  bool halted_ = false;
  Deadline flushes_until_;
  std::atomic<bool> stopped_ = false;

  bool running_ = false;
  bool asleep_ = false;   // And not yet woken.
  bool untimed_ = false;  // It sleeps with no thought of time.
  bool polling_ = false;
  std::uint64_t uses_ = 0;
  std::uint64_t uses_seen_ = 0;
  Clock::time_point last_use_seen_;
  Clock::time_point last_look_for_links_;
  Clock::time_point last_tick_ = Clock::now();

  /// Nonzero while the application has lately been leaving calls to run by themselves.
  int overlap_credit_ = 0;
  std::optional<Clock::time_point> handed_over_at_;
  bool yields_core_ = false;

  Interests interests_;
};

}  // namespace uvcoll::detail
