// The compiled half of a future's reading end.

#include <algorithm>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/errors.hpp>

#include "loop/borrows.hpp"
#include "loop/executor.hpp"
#include "loop/imports.hpp"

namespace uvcoll::detail {
namespace {

/// Several times as long as a thread spins before it sleeps.
constexpr std::chrono::milliseconds long_wait{10};

std::string what_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

void let_go(Lock& lock, FutureState& state) {
  Executor& executor = *state.executor;
  if (!state.ready && state.borrows) end_borrow(lock, state);
  if (!state.ready || !lock) {
    state.dropped = true;
    if (state.ready) executor.completions.defer(state);
    return;
  }
  // The value may be the application's, so it is destroyed after the lock is released.
  const auto storage = std::move(state.storage);
  const auto error = std::exchange(state.error, nullptr);
  const bool is_news = error && !executor.job_failure() && !executor.failure_seen;
  const auto complains = is_news ? state.executor : nullptr;
  state.failure.reset();
  executor.futures.give_back(lock, state);
  if (complains) {
    executor.log(LogLevel::warn, "nobody took a future that had failed: " + what_of(error));
  }
}

}  // namespace

FutureState& Pending::state() const {
  if (state_ == nullptr) {
    throw UsageError("this future is not valid: it is empty, or get or then has spent it");
  }
  return *state_;
}

bool Pending::has_job() const { return state().executor->has_job(); }

bool Pending::poll() const {
  const FutureState& polled = state();
  Lock lock = polled.executor->lock();
  if (!polled.ready) poll_sources(*polled.executor, lock, std::nullopt);
  if (!polled.ready) polled.executor->poll(lock);
  return polled.ready;
}

void Pending::wait() const {
  const FutureState& awaited = state();
  Lock lock = awaited.executor->lock();
  awaited.executor->wait(lock, awaited, std::nullopt);
}

bool Pending::wait_for(std::chrono::duration<double> limit) const {
  if (!(limit.count() > 0)) return poll();
  FutureState& awaited = state();
  Lock lock = awaited.executor->lock();
  if (awaited.ready && !awaited.executor->may_be_ending) return true;
  if (awaited.executor->wait(lock, awaited, deadline_in(limit))) return true;
  awaited.is_late = awaited.is_late || limit >= long_wait;
  return false;
}

Received Pending::peek() const {
  const FutureState& seen = state();
  Executor& executor = *seen.executor;
  Lock lock = executor.lock();
  if (!seen.ready || executor.may_be_ending) executor.wait(lock, seen, std::nullopt);
  if (seen.error && !executor.has_job()) executor.failure_seen = true;
  if (seen.error) std::rethrow_exception(seen.error);
  if (!seen.failure) return seen.received;
  if (seen.failure == executor.job_failure()) executor.failure_seen = true;
  seen.failure->raise();
}

void Pending::observe(std::unique_ptr<Observer> observer) const {
  FutureState& observed = state();
  const Lock lock = observed.executor->lock();
  observed.observers.push_back(std::move(observer));
  if (observed.ready) observed.tell_observers();
}

void Pending::hand_over() const {
  const FutureState& pending = state();
  Lock lock = pending.executor->lock();
  if (!pending.ready) pending.executor->schedule(lock);
}

bool Pending::cancel() const {
  if (!valid()) return false;
  FutureState& receive = *state_;
  const Lock lock = receive.executor->lock();
  return !receive.ready && receive.receives_in != nullptr && receive.executor->cancel(receive);
}

Outcome Pending::take() {
  FutureState& taken = state();
  Executor& executor = *taken.executor;
  Lock lock = executor.lock();
  if (!taken.ready || executor.may_be_ending) executor.wait(lock, taken, std::nullopt);
  state_ = nullptr;
  Outcome outcome{std::move(taken.storage), taken.received};
  if (!taken.failure && !taken.error) {
    executor.futures.give_back(lock, taken);
    return outcome;
  }
  const SharedFailure failure = std::move(taken.failure);
  const std::exception_ptr error = std::exchange(taken.error, nullptr);
  if (failure && failure == executor.job_failure()) executor.failure_seen = true;
  executor.futures.give_back(lock, taken);
  if (failure) failure->raise();
  std::rethrow_exception(error);
}

void Pending::then(std::unique_ptr<Continuation> next, const Pending& dependent) {
  feed(dependent.state());
  attach(std::move(next), dependent.state().poster, When::at_once);
}

void Pending::feed(FutureState& dependent) {
  if (state().executor != dependent.executor) move_to(dependent);
  FutureState& input = *state_;
  Lock lock = input.executor->lock();
  if (!input.ready) dependent.add_input(input);
  if (!input.borrows || dependent.borrows) return;
  lock.unlock();
  if (pass_borrow_down(dependent)) return;
  lock.lock();
  cancel_borrows(lock, state_, "before the continuation that posts it had run");
}

void Pending::move_to(const FutureState& neighbour) {
  NewImport import(*state_, neighbour.executor);
  Lock lock = state_->executor->lock();
  const bool borrows = state_->borrows;
  lock.unlock();
  if (borrows) pass_borrow_down(import.copy.state());
  attach(std::move(import.relay), 0, When::at_once);
  *this = std::move(import.copy);
}

void Pending::attach(std::unique_ptr<Continuation> next, Poster poster, When when) {
  const std::shared_ptr<Executor> executor = state_->executor;  // The state may go meanwhile.
  Lock lock = executor->lock();
  FutureState& state = *std::exchange(state_, nullptr);
  state.continuation = std::move(next);
  state.next_poster = poster;
  try {
    if (state.ready && when == When::at_once) {
      executor->completions.run_or_defer(lock, state);
    } else if (state.ready) {
      executor->completions.defer(state);
    }
    executor->schedule(lock);
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch)
    // `next` has forked. If it was the rest of a task, there is no frame left to throw into.
  }
}

void Pending::drop() noexcept {
  if (!state_->executor->quietly([this](Lock& lock) { let_go(lock, *state_); })) leak(state_);
}

}  // namespace uvcoll::detail
