#include "loop/completions.hpp"

#include <climits>

namespace uvcoll::detail {
namespace {

void run_continuation(FutureState& state) {
  const ContinuationScope scope(state.next_poster);
  const std::unique_ptr<Continuation> continuation = std::move(state.continuation);
  // With no continuation the future was dropped, and what it held is destroyed here.
  Pending settled(&state);
  if (continuation) continuation->run(std::move(settled));
}

Clock::duration time_until(Deadline deadline) {
  return deadline ? *deadline - Clock::now() : forever;
}

}  // namespace

template <class Action>
void Completions::take_turn(Lock& lock, const Action& action) {
  const std::uintptr_t outer_runner = std::exchange(runner_, this_thread_id());
  lock.unlock();
  action();
  lock.lock();
  runner_ = outer_runner;
  wake_sleepers();
}

void Completions::settle_first_of(FutureState& state) noexcept {
  state.takes_first = false;
  while (!state.inputs.empty()) state.inputs.back()->leave_dependent();
  settle(state);
}

void Completions::run_due(Lock& lock) {
  was_put_off_ = false;
  batch_ = std::exchange(due_, {});
  take_turn(lock, [&] {
    // After a fork in one of them, the rest are the parent's.
    while (!batch_.empty() && !lock.mutex()->sealed()) {
      run_continuation(static_cast<FutureState&>(batch_.pop()));
    }
  });
}

void Completions::run_or_defer(Lock& lock, FutureState& state) {
  if (runs_elsewhere() || (runner_ == 0 && was_put_off_)) {
    was_put_off_ = true;
    defer(state);
  } else {
    take_turn(lock, [&] { run_continuation(state); });
  }
}

bool Completions::await_turn(Lock& lock) {
  if (!runs_elsewhere()) return true;
  const auto give_up = Clock::now() + std::chrono::seconds(1);
  ++next_runners_;
  while (runs_elsewhere() && Clock::now() < give_up) sleep(lock, give_up);
  --next_runners_;
  return !runs_elsewhere();
}

bool Completions::run_soon(Lock& lock, const std::function<void()>& action) {
  if (!await_turn(lock)) return false;
  take_turn(lock, action);
  return true;
}

bool Completions::run_first_of(Lock& lock, const std::unordered_set<Poster>& posters) {
  const auto wanted = [&](const Request& request) {
    const auto& state = static_cast<const FutureState&>(request);
    return state.continuation && posters.contains(state.next_poster);
  };
  Request* first = batch_.pop_first(wanted);
  if (first == nullptr) first = due_.pop_first(wanted);
  if (first == nullptr) return false;
  take_turn(lock, [&] { run_continuation(static_cast<FutureState&>(*first)); });
  return true;
}

void Completions::give_up_turn() noexcept {
  if (!runs_here()) return;
  runner_ = 0;
  while (!due_.empty()) batch_.push(due_.pop());
  std::swap(due_, batch_);
  wake_sleepers();
}

template <class Sleep>
void Completions::sleep_unlocked(Lock& lock, const Sleep& sleep) {
  ++sleepers_;
  asleep_ = true;
  lock.unlock();
  sleep();
  lock.lock();
  asleep_ = --sleepers_ != 0 && asleep_;
}

void Completions::sleep(Lock& lock, Deadline deadline) {
  sleep_unlocked(lock, [this, deadline, seen = wake_ups_.load()] {
    futex_wait(&wake_ups_, seen, time_until(deadline));
  });
}

void Completions::sleep(Lock& lock, Deadline deadline, const SharedFutex& futex) {
  shared_wake_ups_ = futex.word.get();
  ++shared_sleepers_;
  sleep_unlocked(lock, [&] { futex.wait(time_until(deadline)); });
  --shared_sleepers_;
}

void Completions::wake_threads() noexcept {
  asleep_ = false;
  interrupt_sleepers();
}

void Completions::interrupt_sleepers() noexcept {
  ++wake_ups_;
  futex_wake(&wake_ups_, INT_MAX);
  if (shared_sleepers_ != 0) SharedFutex::wake(*shared_wake_ups_.load());
}

}  // namespace uvcoll::detail
