#include "loop/attendant.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "loop/signals_blocked.hpp"

namespace uvcoll::detail {

namespace {

using namespace std::chrono_literals;

constexpr auto look_in_every = 2ms;
constexpr auto calls_are_recent_for = 20ms;
constexpr auto retry_sending_every = 10ms;
constexpr auto longest_farewell = 1s;

/// After it has moved something, the loop's thread spins this long for more.
constexpr auto unattended_spin = 30us;
/// It returns to the loop this often however busy it is, to read the control channels.
constexpr auto longest_stretch = 1ms;

/// A wait that begins this soon after the post has left nothing to overlap.
constexpr auto immediate_wait = 30us;
constexpr int full_overlap_credit = 3;

EventLoop::Timeout sooner(EventLoop::Timeout a, EventLoop::Timeout b) {
  return a && (!b || *a < *b) ? a : b;
}

}  // namespace

Attendant::Attendant(Core& core) : core_(core) {
  interests_.reserve(8 * static_cast<std::size_t>(core.world));
}

void Attendant::start(const Options& options, const std::shared_ptr<void>& owner) {
  if (options.loop != nullptr) {
    host_.emplace(options.loop, loop_.descriptor(), owner, [this] { run_hosted_turn(); });
  } else if (options.progress == Progress::thread) {
    const SignalsBlocked inherited;  // The application's signals are for its own threads.
    thread_ = std::thread([this, owner] { run_thread(); });
    has_thread_ = true;
    ::pthread_setname_np(thread_.native_handle(), "uvcoll loop");
  }
}

void Attendant::stop(Lock& lock) {
  stopping_ = true;
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();  // It hangs up on its way out.
  } else if (thread_.joinable()) {
    wake();
    lock.unlock();
    thread_.join();
    lock.lock();
  } else if (lets_caller_turn()) {
    hang_up(lock);
  }
}

void Attendant::stop_when_idle() {
  stops_when_idle_ = true;
  if (thread_.joinable()) thread_.detach();
  wake();
  summon();
}

void Attendant::hang_up(Lock& lock) {
  const auto deadline = Clock::now() + longest_farewell;
  while (!core_.network.flushed() && Clock::now() < deadline) turn(lock, retry_sending_every);
  core_.network.hang_up();
  turn(lock, 0ms);  // Lets go of the descriptors.
  if (host_) host_->disengage();
}

void Attendant::summon() {
  const bool has_work = core_.has_work() && !core_.waiter_drives;
  if (has_work && lets_caller_turn()) core_.completions.wake_sleepers();
  if (has_work && host_ && !stopping_) host_->call_in(0ms);
  if (has_work || wants_watching()) wake();
}

void Attendant::wake() {
  if (std::exchange(asleep_, false) || (host_ && !in_turn_)) loop_.wake();
}

void Attendant::hand_over_large_call() {
  ++visits_;
  handed_over_at_ = Clock::now();
  summon();
  steps_aside_ = true;
}

void Attendant::reassess_overlap() {
  const bool immediate = Clock::now() - *std::exchange(handed_over_at_, {}) < immediate_wait;
  overlap_credit_ = immediate ? std::max(overlap_credit_ - 1, 0) : full_overlap_credit;
}

void Attendant::run_thread() {
  Lock lock(core_.mutex);
  while (!stopping_ && (!stops_when_idle_ || core_.has_work())) {
    work_unattended(lock);
    if (stopping_ || (stops_when_idle_ && !core_.has_work())) break;
    turn(lock, std::nullopt);
    // Woken by a post, it may have taken the poster's core before the post has even returned.
    if (std::exchange(steps_aside_, false) ||
        (!looks_in_soon_ && visits_ != visits_seen_ && !core_.completions.has_sleepers())) {
      lock.unlock();
      std::this_thread::sleep_for(1us);
      lock.lock();
    }
  }
  has_thread_ = false;
  hang_up(lock);
}

void Attendant::run_hosted_turn() {
  Lock lock(core_.mutex);
  const EventLoop::Timeout quiet = lets_caller_turn() ? turn(lock, 0ms) : look_in_every;
  if (!core_.engine.busy() && core_.completions.idle() && core_.network.flushed()) {
    host_->disengage();
    if (stops_when_idle_) stop(lock);
    return;
  }
  if (quiet == 0ms) loop_.wake();
  host_->call_in(quiet.value_or(Watchdog::period));
}

void Attendant::work_unattended(Lock& lock) {
  const auto start = Clock::now();
  auto spin_until = start;
  while (!core_.waiter_drives && core_.has_work()) {
    const bool moved = core_.step(lock);
    const auto now = Clock::now();
    if (moved) {
      spin_until = now + unattended_spin;
      if (!core_.completions.has_sleepers()) overlap_credit_ = full_overlap_credit;
      // A thread that waits anyway is the better driver: it can afford to spin for longer.
      core_.completions.wake_sleepers();
    }
    if (now >= spin_until || now - start >= longest_stretch) return;
    relax();
    core_.mutex.give_way();
  }
}

EventLoop::Timeout Attendant::turn(Lock& lock, EventLoop::Timeout most) {
  in_turn_ = true;
  const EventLoop::Timeout quiet = prepare_sleep(lock);
  std::span<const Descriptor* const> ready;
  std::exception_ptr error;

  asleep_ = true;
  if (!has_thread_) core_.completions.set_sleeping_loop(&loop_);
  lock.unlock();
  try {
    ready = loop_.sleep(interests_, sooner(quiet, most));
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  core_.completions.set_sleeping_loop(nullptr);
  const bool woken = !std::exchange(asleep_, false);

  core_.engine.guarded([&] {
    if (error) std::rethrow_exception(error);
    core_.network.service(ready);
  });
  // The supervisor outlives its ranks, unless it has been killed.
  if (core_.network.lost_supervisor()) ::kill(::getpid(), SIGKILL);
  const bool ticked = keep_time();
  core_.collect();
  in_turn_ = false;
  return woken || ticked || !ready.empty() ? 0ms : quiet;
}

EventLoop::Timeout Attendant::prepare_sleep(Lock& lock) {
  interests_.clear();
  bool moved = false;
  if (!core_.waiter_drives && core_.has_work()) {
    // Ask to be woken, then look once more: a peer may have written just before the request.
    moved = core_.step(lock);
    if (!moved) {
      core_.network.arm(core_.waits(), interests_);
      moved = core_.step(lock);
    }
  }
  core_.network.watch(interests_);
  // Often enough that a rank which is killed loses only its last moments.
  if (core_.trace && !moved) core_.trace->flush();

  const auto now = Clock::now();
  if (std::exchange(visits_seen_, visits_) != visits_) last_visit_seen_ = now;
  looks_in_soon_ = has_thread_ && now - last_visit_seen_ < calls_are_recent_for;
  if (moved || stopping_) return stopping_ && !core_.network.flushed() ? retry_sending_every : 0ms;
  if (looks_in_soon_) return look_in_every;
  if (core_.network.needs_timer()) return retry_sending_every;
  if (!core_.engine.busy()) return std::nullopt;
  return std::max(1ms, std::chrono::ceil<Duration>(last_tick_ + Watchdog::period - now));
}

bool Attendant::keep_time() {
  const auto elapsed = std::chrono::floor<Duration>(Clock::now() - last_tick_);
  if (elapsed < Watchdog::period) return false;
  last_tick_ += elapsed;
  core_.engine.tick(elapsed);
  return true;
}

}  // namespace uvcoll::detail
