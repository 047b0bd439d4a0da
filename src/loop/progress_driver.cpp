#include "loop/progress_driver.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/signals_blocked.hpp"
#include "loop/backoff.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto poll_every = 2ms;
constexpr auto calls_are_recent_for = 20ms;
constexpr auto retry_sending_every = 10ms;
constexpr auto longest_last_flush = 1s;

/// After it has moved something, the loop's thread spins this long for more.
constexpr auto background_spin = 30us;
/// It returns to the loop this often however busy it is, to read the control channels.
constexpr auto longest_stretch = 1ms;

/// A wait that begins this soon after the post has left nothing to overlap.
constexpr auto immediate_wait = 30us;
constexpr int full_overlap_credit = 3;

EventLoop::Timeout sooner(EventLoop::Timeout a, EventLoop::Timeout b) {
  return a && (!b || *a < *b) ? a : b;
}

}  // namespace

ProgressDriver::ProgressDriver(RankState& state) : state_(state) {
  interests_.reserve(8 * static_cast<std::size_t>(state.world));
}

void ProgressDriver::start(const Options& options, const std::shared_ptr<void>& owner) {
  if (options.loop != nullptr) {
    app_loop_.emplace(options.loop, loop_.descriptor(), owner, [this] { run_for_app(); });
  } else if (options.progress == Progress::thread) {
    const SignalsBlocked inherited;  // The application's signals are for its own threads.
    thread_ = std::thread([this, owner] { run_thread(); });
    has_thread_ = true;
    ::pthread_setname_np(thread_.native_handle(), "uvcoll loop");
  }
}

void ProgressDriver::stop(Lock& lock) {
  stopping_ = true;
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();  // It closes the channels on its way out.
  } else if (thread_.joinable()) {
    wake();
    lock.unlock();
    thread_.join();
    lock.lock();
  } else if (caller_may_run_loop()) {
    shut_down(lock);
  }
}

void ProgressDriver::stop_when_idle() {
  stops_when_idle_ = true;
  if (thread_.joinable()) thread_.detach();
  wake();
  request_progress();
}

void ProgressDriver::shut_down(Lock& lock) {
  const auto deadline = Clock::now() + longest_last_flush;
  while (!state_.network.flushed() && Clock::now() < deadline) run_once(lock, retry_sending_every);
  state_.network.shut_down();
  run_once(lock, 0ms);  // Lets go of the descriptors.
  if (app_loop_) app_loop_->disengage();
}

void ProgressDriver::request_progress() {
  const bool has_work = state_.has_work() && !state_.waiter_drives;
  if (has_work && caller_may_run_loop()) state_.completions.wake_sleepers();
  if (has_work && app_loop_ && !stopping_) app_loop_->call_in(0ms);
  if (has_work || state_.network.wants_watching()) wake();
}

void ProgressDriver::wake() {
  if (std::exchange(asleep_, false) || (app_loop_ && !running_)) loop_.wake();
}

void ProgressDriver::hand_over_large_call() {
  ++uses_;
  handed_over_at_ = Clock::now();
  request_progress();
  yields_core_ = true;
}

void ProgressDriver::reassess_overlap() {
  const bool immediate = Clock::now() - *std::exchange(handed_over_at_, {}) < immediate_wait;
  overlap_credit_ = immediate ? std::max(overlap_credit_ - 1, 0) : full_overlap_credit;
}

void ProgressDriver::run_thread() {
  Lock lock(state_.mutex);
  while (!stopping_ && (!stops_when_idle_ || state_.has_work())) {
    work_in_background(lock);
    if (stopping_ || (stops_when_idle_ && !state_.has_work())) break;
    run_once(lock, std::nullopt);
    // Woken by a post, it may have taken the poster's core before the post has even returned.
    if (std::exchange(yields_core_, false) ||
        (!polling_ && uses_ != uses_seen_ && !state_.completions.has_sleepers())) {
      lock.unlock();
      std::this_thread::sleep_for(1us);
      lock.lock();
    }
  }
  has_thread_ = false;
  shut_down(lock);
}

void ProgressDriver::run_for_app() {
  Lock lock(state_.mutex);
  const EventLoop::Timeout quiet = caller_may_run_loop() ? run_once(lock, 0ms) : poll_every;
  if (!state_.engine.busy() && state_.completions.idle() && state_.network.flushed()) {
    app_loop_->disengage();
    if (stops_when_idle_) stop(lock);
    return;
  }
  if (quiet == 0ms) loop_.wake();
  app_loop_->call_in(quiet.value_or(Watchdog::period));
}

void ProgressDriver::work_in_background(Lock& lock) {
  const auto start = Clock::now();
  auto spin_until = start;
  while (!state_.waiter_drives && state_.has_work()) {
    const bool moved = state_.step(lock);
    const auto now = Clock::now();
    if (moved) {
      spin_until = now + background_spin;
      if (!state_.completions.has_sleepers()) overlap_credit_ = full_overlap_credit;
      // A thread that waits anyway is the better driver: it can afford to spin for longer.
      state_.completions.wake_sleepers();
    }
    if (now >= spin_until || now - start >= longest_stretch) return;
    relax();
    state_.mutex.give_way();
  }
}

EventLoop::Timeout ProgressDriver::run_once(Lock& lock, EventLoop::Timeout most) {
  running_ = true;
  const EventLoop::Timeout quiet = prepare_sleep(lock);
  std::span<const Descriptor* const> ready;
  std::exception_ptr error;

  asleep_ = true;
  if (!has_thread_) state_.completions.set_sleeping_loop(&loop_);
  lock.unlock();
  try {
    ready = loop_.sleep(interests_, sooner(quiet, most));
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  state_.completions.set_sleeping_loop(nullptr);
  const bool woken = !std::exchange(asleep_, false);

  state_.engine.guarded([&] {
    if (error) std::rethrow_exception(error);
    state_.network.service(ready);
  });
  // The supervisor outlives its ranks, unless it has been killed.
  if (state_.network.lost_supervisor()) ::kill(::getpid(), SIGKILL);
  const bool ticked = tick_if_due();
  state_.collect();
  running_ = false;
  return woken || ticked || !ready.empty() ? 0ms : quiet;
}

EventLoop::Timeout ProgressDriver::prepare_sleep(Lock& lock) {
  interests_.clear();
  bool moved = false;
  if (!state_.waiter_drives && state_.has_work()) {
    // Ask to be woken, then look once more: a peer may have written just before the request.
    moved = state_.step(lock);
    if (!moved) {
      state_.network.arm(state_.waits(), interests_);
      moved = state_.step(lock);
    }
  }
  state_.network.watch(interests_);
  // Often enough that a rank which is killed loses only its last moments.
  if (state_.trace && !moved) state_.trace->flush();

  const auto now = Clock::now();
  if (std::exchange(uses_seen_, uses_) != uses_) last_use_seen_ = now;
  polling_ = has_thread_ && now - last_use_seen_ < calls_are_recent_for;
  if (moved || stopping_) return stopping_ && !state_.network.flushed() ? retry_sending_every : 0ms;
  if (polling_) return poll_every;
  if (state_.network.needs_timer()) return retry_sending_every;
  if (!state_.engine.busy()) return std::nullopt;
  return std::max(1ms, std::chrono::ceil<Duration>(last_tick_ + Watchdog::period - now));
}

bool ProgressDriver::tick_if_due() {
  const auto elapsed = std::chrono::floor<Duration>(Clock::now() - last_tick_);
  if (elapsed < Watchdog::period) return false;
  last_tick_ += elapsed;
  state_.engine.tick(elapsed);
  return true;
}

}  // namespace uvcoll::detail
