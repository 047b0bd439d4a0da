// The compiled half of futures: `Pending`, which reads a result, and `Promise`, which writes one.

#include <fmt/format.h>

#include <algorithm>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/errors.hpp>

#include "loop/future_state.hpp"
#include "loop/process_state.hpp"
#include "loop/runtime.hpp"

namespace uvcoll::detail {
namespace {

FutureState* new_derived_state(const std::shared_ptr<Runtime>& runtime) {
  const Lock lock = runtime->lock();
  return &runtime->futures.take(runtime);
}

/// Runs `action` under the lock, and keeps the runtime alive even if the state goes meanwhile.
template <class Action>
void with_runtime_of(const FutureState& state, Action action) {
  const std::shared_ptr<Runtime> runtime = state.runtime;
  Lock lock = runtime->lock();
  action(*runtime, lock);
}

/// What a source was like when its dependent was set.
struct SourceState {
  bool borrows;
  bool ready;
};

SourceState set_dependent(FutureState& source, FutureState& dependent) {
  const Lock lock = source.runtime->lock();
  if (!source.ready) source.dependent = &dependent;
  return {source.borrows, source.ready};
}

/// Marks an unsettled result as borrowing, with all that waits for it. None of those can settle
/// before it does. False if one has already been dropped, and so cannot wait for the borrow.
bool pass_borrow_down(FutureState& first) {
  bool all_held = true;
  for (FutureState* state = &first; state != nullptr;) {
    const Lock lock = state->runtime->lock();
    if (std::exchange(state->borrows, true)) break;
    all_held = all_held && !state->dropped;
    state = state->dependent;
  }
  return all_held;
}

void mark_ready(Runtime& runtime, FutureState& state) {
  runtime.state.completions.settle(state);
  if (runtime.state.completions.can_run()) runtime.driver.request_progress();
}

void attach(Runtime& runtime, Lock& lock, FutureState& state, std::unique_ptr<Continuation> next,
            bool at_once) {
  state.continuation = std::move(next);
  if (state.ready && at_once) {
    runtime.state.completions.run_now(lock, state);
    if (!runtime.state.has_work()) return;
  } else if (state.ready) {
    runtime.state.completions.defer(state);
  }
  runtime.driver.request_progress();
}

void fail_for_dropped_borrow(Runtime& runtime, std::string_view circumstance) {
  const int rank = runtime.state.rank;
  runtime.state.engine.fail(
      {Failure::Type::peer, rank,
       fmt::format("rank {} dropped the future of an unfinished borrowing call {}", rank,
                   circumstance)});
  runtime.state.collect();
  runtime.driver.request_progress();
}

/// Why a destructor must not wait for a peer just now, or nothing if it may.
std::string_view reason_not_to_wait() {
  if (std::uncaught_exceptions() != 0) return "while an exception was unwinding";
  if (exiting) return "while exiting";
  return Completions::inside_continuation() ? "inside a continuation" : "";
}

/// Makes sure that the library is done with the memory that a dropped future had borrowed.
void end_borrow(Runtime& runtime, Lock& lock, const FutureState& state) {
  const std::string_view reason = reason_not_to_wait();
  if (reason.empty()) {
    runtime.waiter.drive_until(lock, [&state] { return state.ready; });
    return;
  }
  fail_for_dropped_borrow(runtime, reason);
  // What is left waits on no peer: continuations, which may use the caller's variables.
  const auto over = [&] { return state.ready || runtime.state.completions.idle(); };
  if (!Completions::inside_continuation()) runtime.waiter.drive_until(lock, over);
}

std::string what_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace

FutureState& Pending::state() const {
  if (state_ == nullptr) {
    throw UsageError("this future is not valid: it is empty, or get or then has spent it");
  }
  return *state_;
}

bool Pending::poll() const {
  const FutureState& polled = state();
  Lock lock = polled.runtime->lock();
  if (!polled.ready) polled.runtime->waiter.poll(lock);
  return polled.ready;
}

void Pending::wait() const {
  const FutureState& awaited = state();
  Lock lock = awaited.runtime->lock();
  awaited.runtime->waiter.wait(lock, awaited, std::nullopt);
}

bool Pending::wait_for(std::chrono::duration<double> limit) const {
  if (!(limit.count() > 0)) return poll();
  const auto deadline =
      Clock::now() + std::chrono::ceil<Clock::duration>(std::min<decltype(limit)>(limit, forever));
  const FutureState& awaited = state();
  Lock lock = awaited.runtime->lock();
  return awaited.runtime->waiter.wait(lock, awaited, deadline);
}

Outcome Pending::take() {
  FutureState& taken = state();
  Runtime& runtime = *taken.runtime;
  Lock lock = runtime.lock();
  runtime.waiter.wait(lock, taken, std::nullopt);
  state_ = nullptr;
  Outcome outcome{std::move(taken.storage), taken.received};
  if (!taken.failure && !taken.error) {
    runtime.futures.give_back(lock, taken);
    return outcome;
  }
  const SharedFailure failure = std::move(taken.failure);
  const std::exception_ptr error = std::exchange(taken.error, nullptr);
  if (failure && failure == runtime.state.engine.failure()) runtime.state.failure_seen = true;
  runtime.futures.give_back(lock, taken);
  if (failure) failure->raise();
  std::rethrow_exception(error);
}

void Pending::then(std::unique_ptr<Continuation> next) {
  with_runtime_of(state(), [&](Runtime& runtime, Lock& lock) {
    attach(runtime, lock, *std::exchange(state_, nullptr), std::move(next), true);
  });
}

void Pending::then(std::unique_ptr<Continuation> next, const Pending& dependent) {
  if (set_dependent(state(), dependent.state()).borrows) pass_borrow_down(dependent.state());
  then(std::move(next));
}

void Pending::then_later(std::unique_ptr<Continuation> next) {
  with_runtime_of(state(), [&](Runtime& runtime, Lock& lock) {
    attach(runtime, lock, *std::exchange(state_, nullptr), std::move(next), false);
  });
}

void Pending::drop() noexcept {
  Runtime& runtime = *state_->runtime;
  Lock lock = runtime.lock();
  FutureState& state = *state_;
  if (!state.ready && state.borrows) end_borrow(runtime, lock, state);
  if (!state.ready) {
    state.dropped = true;
    return;
  }
  // The value may be the application's, so it is destroyed after the lock is released.
  const auto storage = std::move(state.storage);
  const auto error = std::exchange(state.error, nullptr);
  state.failure.reset();
  if (error && !runtime.state.engine.failure()) {
    runtime.state.log.warn("nobody took a future that had failed: " + what_of(error));
  }
  runtime.futures.give_back(lock, state);
}

Promise::Promise(const Pending& source) : state_(new_derived_state(source.state().runtime)) {}

Promise::Promise(bool borrows) : state_(new_derived_state(Runtime::current())) {
  state_->borrows = borrows;
  state_->sourceless = true;
}

Promise::~Promise() {
  if (state_ != nullptr) fail(std::make_exception_ptr(Error("this result was abandoned")));
}

void Promise::depend_on(const Pending& source) {
  const FutureState& input = source.state();
  // No other thread has seen this state yet.
  if (std::exchange(state_->sourceless, false)) state_->runtime = input.runtime;
}

void Promise::fulfil(Outcome outcome) noexcept {
  kept_.reset();
  with_runtime_of(*state_, [&](Runtime& runtime, Lock&) {
    state_->storage = std::move(outcome.storage);
    state_->received = outcome.count;
    mark_ready(runtime, *std::exchange(state_, nullptr));
  });
}

void Promise::fail(std::exception_ptr error) noexcept {
  kept_.reset();
  with_runtime_of(*state_, [&](Runtime& runtime, Lock&) {
    state_->error = std::move(error);
    mark_ready(runtime, *std::exchange(state_, nullptr));
  });
}

void Promise::forward(Pending source) && {
  FutureState& input = source.state();
  FutureState& dependent = *state_;
  auto relay = make_continuation([promise = std::move(*this)](Pending settled) mutable {
    try {
      promise.fulfil(settled.take());
    } catch (...) {
      promise.fail(std::current_exception());
    }
  });
  const SourceState source_state = set_dependent(input, dependent);
  if (source_state.borrows && !source_state.ready && !pass_borrow_down(dependent)) {
    const Lock lock = input.runtime->lock();
    fail_for_dropped_borrow(*input.runtime, "before the continuation that posts it had run");
  }
  source.then_later(std::move(relay));
}

Pending ready_now() {
  Promise promise(false);
  Pending pending = promise.pending();
  promise.fulfil({});
  return pending;
}

}  // namespace uvcoll::detail
