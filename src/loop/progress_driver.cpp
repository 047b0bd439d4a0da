#include "loop/progress_driver.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "loop/backoff.hpp"
#include "loop/imports.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto shortest_poll_period = 2ms;
constexpr auto longest_poll_period = 250ms;
constexpr int polls_after_last_call = 10;
constexpr auto retry_sending_every = 10ms;
constexpr auto look_for_links_every = 200us;
constexpr auto longest_last_flush = 1s;

/// After it has moved something, the loop's thread spins this long for more.
constexpr auto background_spin = 30us;
/// It returns to the loop this often however busy it is, to read the control channels.
constexpr auto longest_stretch = 1ms;

/// A wait that begins this soon after the post has left nothing to overlap.
constexpr auto immediate_wait = 30us;
constexpr int full_overlap_credit = 3;

}  // namespace

ProgressDriver::ProgressDriver(RankState& state)
    : state_(state),
      completions_(state.executor.completions),
      // The loops of a crowd would otherwise take its cores with their looking in.
      poll_period_(std::clamp(state.network.crowding().ranks_per_core * shortest_poll_period / 2,
                              shortest_poll_period, longest_poll_period)) {
  interests_.reserve(64);
}

void ProgressDriver::start(const Options& options, const std::shared_ptr<void>& owner) {
  if (options.loop != nullptr) {
    app_loop_.emplace(options.loop, loop_->lend_descriptor(), owner, [this] { run_for_app(); });
  } else if (options.progress == Progress::thread) {
    start_thread();
  }
}

void ProgressDriver::start_thread() {
  const auto run = [](void* self) -> void* {
    static_cast<ProgressDriver*>(self)->run_thread();
    return nullptr;
  };
  starters_mask_ = signal_mask_of_children();
  thread_ = Thread("uvcoll loop", run, this);
  has_thread_ = true;
}

void ProgressDriver::close_in_background() try {
  if (app_loop_ || dismissed_ || !caller_may_run_loop()) return;
  start_thread();
  thread_only_closes_ = true;
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it is left to the exit.
}

bool ProgressDriver::stop(Lock& lock, Deadline deadline) {
  wake();
  while ((has_thread_ || running_) && !halted_ && (!deadline || Clock::now() < *deadline)) {
    completions_.sleep(lock, deadline);
  }
  if (caller_may_run_loop()) shut_down(lock, deadline);
  return stopped_ && !has_thread_ && join_thread(lock, deadline);
}

bool ProgressDriver::join_thread(Lock& lock, Deadline deadline) {
  if (joining_ || thread_.is_this_thread()) return false;
  joining_ = true;
  Thread thread = std::move(thread_);
  lock.unlock();  // It may need that still, or destroy thread-locals of the application's.
  const bool joined = thread.join(deadline);
  lock.lock();
  thread_ = std::move(thread);
  joining_ = false;
  return joined;
}

void ProgressDriver::take_over() {
  if (thread_.is_this_thread()) has_thread_ = polling_ = false;
  if (state_.spinning_waiter == this_thread_id()) state_.spinning_waiter = 0;
  completions_.give_up_turn();
}

void ProgressDriver::dismiss_thread() {
  dismissed_ = true;
  take_over();
  wake();
}

void ProgressDriver::halt() {
  halted_ = true;
  dismiss_thread();
}

void ProgressDriver::leave_app_loop() {
  if (!app_loop_) return;
  app_loop_->disengage();
  if (!app_loop_->engaged()) app_loop_.reset();
}

void ProgressDriver::end_sealed_thread(Deadline deadline) {
  if (thread_.is_this_thread()) return;
  if (has_thread_) wake();
  // One that is late is detached, since nobody will get the lock to join it.
  if (!thread_.join(deadline)) thread_ = {};
}

void ProgressDriver::shut_down(Lock& lock, Deadline deadline) {
  state_.release_claim();
  if (!flushes_until_) flushes_until_ = Clock::now() + longest_last_flush;
  while (!state_.network.flushed() && Clock::now() < *flushes_until_) {
    const bool overdue = deadline && Clock::now() >= *deadline;
    sleep_in_loop(lock, overdue ? 0ms : retry_sending_every);
    if (halted_ || (overdue && !state_.network.flushed())) return;
  }
  state_.network.shut_down();
  interests_.clear();
  if (state_.trace) state_.trace->close();
  if (app_loop_) {
    // The application's loop watches ours, and may still have continuations to run.
    if (completions_.idle() && state_.executor.imports.empty()) app_loop_->disengage();
    if (app_loop_->engaged()) return;
  }
  loop_.reset();
  stopped_ = true;
}

void ProgressDriver::request_progress() {
  const bool has_work = state_.has_work() && !state_.waiter_drives();
  if (has_work && !runs_continuations() && (has_thread_ || !running_)) completions_.wake_sleepers();
  if (app_loop_ && loop_ && !halted_ && (has_work || !state_.executor.imports.empty())) {
    app_loop_->call_in(0ms);
  }
  has_work || state_.over() ? wake() : keep_watch();
}

void ProgressDriver::keep_watch() {
  if (state_.network.wants_watching() || (untimed_ && state_.engine.busy())) wake();
}

void ProgressDriver::wake() {
  if (loop_ && (std::exchange(asleep_, false) || (app_loop_ && !running_))) loop_->wake();
}

void ProgressDriver::look_for_links(Lock& lock) {
  if (!caller_may_run_loop() || Clock::now() - last_look_for_links_ < look_for_links_every) return;
  sleep_in_loop(lock, 0ms);
  last_look_for_links_ = Clock::now();
  request_progress();  // A waiter may have found the loop taken.
}

void ProgressDriver::hand_over_large_call() {
  ++uses_;
  handed_over_at_ = Clock::now();
  request_progress();
  yields_core_ = true;
}

void ProgressDriver::reassess_overlap() {
  // On a shared core, waking the loop costs the poster its turn. That must not pass for overlap, or
  // each call that is handed over would be the reason to hand over the next.
  const bool shares_core = state_.network.crowding().ranks_per_core > 1;
  const auto gap = Clock::now() - *std::exchange(handed_over_at_, {});
  const bool immediate = gap < (shares_core ? poll_period_ : immediate_wait);
  overlap_credit_ = immediate ? std::max(overlap_credit_ - 1, 0) : full_overlap_credit;
}

void ProgressDriver::run_thread() try {
  set_signal_mask_of_children(starters_mask_);
  yield_to_exit_only_if(ContinuationScope::active);
  Lock lock = state_.executor.lock();
  std::optional<ContinuationScope> runs_no_continuation;
  if (thread_only_closes_) runs_no_continuation.emplace(this_thread_id());
  const auto done = [this] { return state_.over() || dismissed_; };
  while (!done()) {
    work_in_background(lock);
    if (done()) break;
    run_once(lock, std::nullopt);
    // Woken by a post, it may have taken the poster's core before the post has even returned.
    if (std::exchange(yields_core_, false) ||
        (!polling_ && uses_ != uses_seen_ && !completions_.has_sleepers())) {
      lock.unlock();
      std::this_thread::sleep_for(1us);
      lock.lock();
    }
  }
  if (!dismissed_) shut_down(lock, std::nullopt);
  state_.log_warnings(lock);
  while (!dismissed_ && runs_continuations() && completions_.can_run()) completions_.run_due(lock);
  has_thread_ = polling_ = false;
  completions_.wake_sleepers();
} catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): a fork or an exit sealed the lock.
}

void ProgressDriver::run_for_app() try {
  Lock lock = state_.executor.lock();
  const Deadline poll_at = poll_sources(state_.executor, lock, std::nullopt, Poller::app_loop);
  if (halted_) {
    app_loop_->disengage();
    return;
  }
  const EventLoop::Timeout quiet = caller_may_run_loop() ? run_once(lock, 0ms) : poll_period_;
  if (state_.over() && caller_may_run_loop()) shut_down(lock, Clock::now());
  // One that found the loop taken must run it, since the application may not come back for long.
  if (!running_) completions_.wake_sleepers();
  if (stopped_) return;
  if (!state_.engine.busy() && completions_.idle() && state_.network.flushed() &&
      state_.executor.imports.empty() && !state_.over()) {
    app_loop_->disengage();
    return;
  }
  Duration pause = quiet.value_or(Watchdog::period);
  if (poll_at) pause = std::min(pause, std::chrono::ceil<Duration>(*poll_at - Clock::now()));
  if (pause <= 0ms) loop_->wake();
  app_loop_->call_in(pause);
} catch (const UsageError&) {  // A fork has sealed the lock.
  app_loop_->disengage();
}

void ProgressDriver::work_in_background(Lock& lock) {
  const auto start = Clock::now();
  auto spin_until = start;
  while (!state_.waiter_drives() && state_.has_work() && !state_.over()) {
    const bool moved = state_.step(lock, Sweep::lively);
    const auto now = Clock::now();
    if (moved) {
      spin_until = now + background_spin;
      if (!completions_.has_sleepers()) overlap_credit_ = full_overlap_credit;
      // A thread that waits anyway is the better driver: it can afford to spin for longer.
      completions_.wake_sleepers();
    }
    if (now >= spin_until || now - start >= longest_stretch) return;
    relax();
    state_.executor.mutex.give_way();
  }
}

EventLoop::Timeout ProgressDriver::run_once(Lock& lock, EventLoop::Timeout most) {
  // First, since the application's code may take long, exit, or leave another thread the loop.
  const bool had_thread = has_thread_;
  const bool moved = !state_.waiter_drives() && state_.has_work() && state_.step(lock);
  if (!loop_is_free() || has_thread_ != had_thread) return 0ms;
  const EventLoop::Timeout quiet =
      sleep_in_loop(lock, moved || state_.over() || (dismissed_ && has_thread_) ? 0ms : most);
  state_.log_warnings(lock);
  return moved ? 0ms : quiet;
}

EventLoop::Timeout ProgressDriver::sleep_in_loop(Lock& lock, EventLoop::Timeout most) {
  const EventLoop::Timeout quiet = prepare_sleep();
  std::span<const Descriptor* const> ready;
  std::exception_ptr error;

  running_ = asleep_ = true;
  untimed_ = !quiet;
  if (!has_thread_) completions_.set_sleeping_loop(&*loop_);
  lock.unlock();
  try {
    ready = loop_->sleep(interests_, earlier(quiet, most));
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  completions_.set_sleeping_loop(nullptr);
  running_ = untimed_ = false;
  const bool woken = !std::exchange(asleep_, false);
  if (!has_thread_ && state_.over()) completions_.wake_sleepers();  // One may be in `stop`.
  if (halted_) return 0ms;

  state_.engine.guarded([&] {
    if (error) std::rethrow_exception(error);
    state_.network.service(ready);
  });
  // The supervisor outlives its ranks, unless it has been killed.
  if (state_.network.lost_supervisor()) ::kill(::getpid(), SIGKILL);
  const bool ticked = tick_if_due();
  state_.collect();
  return woken || ticked || !ready.empty() ? 0ms : quiet;
}

EventLoop::Timeout ProgressDriver::prepare_sleep() {
  interests_.clear();
  const bool moved =
      !state_.waiter_drives() && state_.engine.busy() && state_.arm(Sleeper::loop, interests_);
  state_.network.watch(interests_);
  // Often enough that a rank which is killed loses only its last moments.
  if (state_.trace && !moved) state_.trace->flush();

  const auto now = Clock::now();
  if (std::exchange(uses_seen_, uses_) != uses_) last_use_seen_ = now;
  polling_ = has_thread_ && now - last_use_seen_ < polls_after_last_call * poll_period_;
  if (moved) return 0ms;
  if (polling_) return poll_period_;
  if (state_.network.needs_timer()) return retry_sending_every;
  if (!state_.engine.busy()) return std::nullopt;
  const auto next_tick = last_tick_ + std::max(state_.engine.tick_period(), poll_period_);
  return std::max(1ms, std::chrono::ceil<Duration>(next_tick - now));
}

bool ProgressDriver::tick_if_due() {
  const auto elapsed = std::chrono::floor<Duration>(Clock::now() - last_tick_);
  if (elapsed < Watchdog::period) return false;
  last_tick_ += elapsed;
  state_.engine.tick(elapsed);
  state_.engine.advance();  // It may have finished a close.
  return true;
}

}  // namespace uvcoll::detail
