#include <algorithm>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/errors.hpp>

#include "loop/runtime.hpp"
#include "loop/state.hpp"

namespace uvcoll::detail {

namespace {

State* new_derived_state(Runtime& runtime) {
  const Lock lock = runtime.lock();
  return &runtime.new_state();
}

/// Runs `action` under the lock, and keeps the runtime alive even if the state goes meanwhile.
template <class Action>
void with_runtime_of(const State& state, Action action) {
  const std::shared_ptr<Runtime> runtime = state.runtime;
  Lock lock = runtime->lock();
  action(*runtime, lock);
}

}  // namespace

State& Pending::state() const {
  if (state_ == nullptr) {
    throw UsageError("this future is not valid: it is empty, or get or then has spent it");
  }
  return *state_;
}

bool Pending::poll() const {
  const State& polled = state();
  Lock lock = polled.runtime->lock();
  if (!polled.ready) polled.runtime->poll(lock);
  return polled.ready;
}

void Pending::wait() const {
  const State& awaited = state();
  Lock lock = awaited.runtime->lock();
  awaited.runtime->wait(lock, awaited, std::nullopt);
}

bool Pending::wait_for(std::chrono::duration<double> limit) const {
  if (!(limit.count() > 0)) return poll();
  constexpr std::chrono::duration<double> for_ever = std::chrono::years(100);
  const auto deadline =
      Clock::now() + std::chrono::ceil<Clock::duration>(std::min(limit, for_ever));
  const State& awaited = state();
  Lock lock = awaited.runtime->lock();
  return awaited.runtime->wait(lock, awaited, deadline);
}

Outcome Pending::take() {
  State& taken = state();
  Runtime& runtime = *taken.runtime;
  Lock lock = runtime.lock();
  runtime.wait(lock, taken, std::nullopt);
  state_ = nullptr;
  Outcome outcome{std::move(taken.storage), taken.received};
  if (!taken.failure && !taken.error) {
    runtime.release(lock, taken);
    return outcome;
  }
  const SharedFailure failure = std::move(taken.failure);
  const std::exception_ptr error = std::exchange(taken.error, nullptr);
  if (failure) runtime.note_failure_seen(*failure);
  runtime.release(lock, taken);
  if (failure) failure->raise();
  std::rethrow_exception(error);
}

void Pending::then(std::unique_ptr<Continuation> next) {
  with_runtime_of(state(), [&](Runtime& runtime, Lock& lock) {
    runtime.attach(lock, *std::exchange(state_, nullptr), std::move(next), true);
  });
}

void Pending::then_later(std::unique_ptr<Continuation> next) {
  with_runtime_of(state(), [&](Runtime& runtime, Lock& lock) {
    runtime.attach(lock, *std::exchange(state_, nullptr), std::move(next), false);
  });
}

void Pending::drop() noexcept {
  Runtime& runtime = *state_->runtime;
  Lock lock = runtime.lock();
  runtime.drop(lock, *state_);
}

Promise::Promise(const Pending& source) : state_(new_derived_state(*source.state().runtime)) {
  depend_on(source);
}

Promise::Promise(bool borrows) : state_(new_derived_state(*Runtime::current())) {
  state_->borrows = borrows;
  state_->sourceless = true;
}

Promise::~Promise() {
  if (state_ != nullptr) fail(std::make_exception_ptr(Error("this result was abandoned")));
}

void Promise::depend_on(const Pending& source) {
  const State& input = source.state();
  // No other thread has seen this state yet.
  if (std::exchange(state_->sourceless, false)) state_->runtime = input.runtime;

  bool borrows = false;
  bool at_risk = false;
  with_runtime_of(input, [&](Runtime&, Lock&) {
    borrows = input.borrows;
    at_risk = !input.ready;
  });
  if (!borrows) return;
  with_runtime_of(*state_, [&](Runtime&, Lock&) {
    state_->borrows = true;
    at_risk = at_risk && state_->dropped;
  });
  if (!at_risk) return;
  with_runtime_of(input, [](Runtime& runtime, Lock&) {
    runtime.fail_for_dropped_borrow("before the continuation that posts it had run");
  });
}

void Promise::fulfil(Outcome outcome) noexcept {
  with_runtime_of(*state_, [&](Runtime& runtime, Lock&) {
    state_->storage = std::move(outcome.storage);
    state_->received = outcome.count;
    runtime.settle(*std::exchange(state_, nullptr));
  });
}

void Promise::fail(std::exception_ptr error) noexcept {
  with_runtime_of(*state_, [&](Runtime& runtime, Lock&) {
    state_->error = std::move(error);
    runtime.settle(*std::exchange(state_, nullptr));
  });
}

void Promise::forward(Pending source) && {
  depend_on(source);
  source.then_later(make_continuation([promise = std::move(*this)](Pending settled) mutable {
    try {
      promise.fulfil(settled.take());
    } catch (...) {
      promise.fail(std::current_exception());
    }
  }));
}

Pending ready_now() {
  Promise promise(false);
  Pending pending = promise.pending();
  promise.fulfil({});
  return pending;
}

}  // namespace uvcoll::detail
