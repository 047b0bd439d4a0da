#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <uvcoll/options.hpp>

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

  /// `owner` keeps the state alive for as long as a thread or the application's loop may use it.
  void start(const Options& options, const std::shared_ptr<void>& owner);
  /// Delivers what the control channels still hold, and closes them.
  void stop(Lock& lock);
  /// The same once all work is done, for a caller that cannot wait.
  void stop_when_idle();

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

  /// Whether the calling thread may `run_once`: there is no thread for it, and nobody else is.
  [[nodiscard]] bool caller_may_run_loop() const noexcept { return !has_thread_ && !running_; }

  /// Sleeps in the loop once, for `most` at most, and handles what woke it. Returns how long the
  /// next sleep could be, if all stays quiet.
  EventLoop::Timeout run_once(Lock& lock, EventLoop::Timeout most);

 private:
  /// A call up to this size is wholly written when it is posted, so no peer waits for the loop.
  static constexpr std::size_t small_call = 16 * KiB;

  void hand_over_large_call();
  void reassess_overlap();
  void wake();

  void run_thread();
  void run_for_app();
  void work_in_background(Lock& lock);
  EventLoop::Timeout prepare_sleep(Lock& lock);
  bool tick_if_due();
  void shut_down(Lock& lock);

  RankState& state_;
  EventLoop loop_;
  std::optional<ApplicationLoop> app_loop_;
  std::thread thread_;
  bool has_thread_ = false;
  bool stopping_ = false;
  bool stops_when_idle_ = false;

  bool running_ = false;
  bool asleep_ = false;  // And not yet woken.
  bool polling_ = false;
  std::uint64_t uses_ = 0;
  std::uint64_t uses_seen_ = 0;
  Clock::time_point last_use_seen_;
  Clock::time_point last_tick_ = Clock::now();

  /// Nonzero while the application has lately been leaving calls to run by themselves.
  int overlap_credit_ = 0;
  std::optional<Clock::time_point> handed_over_at_;
  bool yields_core_ = false;

  Interests interests_;
};

}  // namespace uvcoll::detail
