// The compiled half of a future's writing end.

#include <atomic>
#include <uvcoll/comm.hpp>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/errors.hpp>

#include "loop/group_handle.hpp"

namespace uvcoll::detail {
namespace {

/// Odd, so that it is no thread's.
Poster new_poster() {
  static constinit std::atomic<Poster> next = 1;
  return next.fetch_add(2, std::memory_order_relaxed);
}

FutureState* new_derived_state(Executor& executor, Poster poster = 0) {
  const Lock lock = executor.lock();
  FutureState& state = executor.new_future();
  state.poster = poster != 0 ? poster : new_poster();
  return &state;
}

}  // namespace

Resolver::Resolver() : state_(new_derived_state(*std::make_shared<Executor>())) {}

Resolver::Resolver(const Pending& source)
    : state_(new_derived_state(*source.state().executor, source.state().poster)) {}

Resolver::Resolver(const Comm* comm) {
  std::shared_ptr<Executor> home = GroupHandle::runtime_of(comm);
  if (!home) home = Runtime::only_one();
  if (!home) home = std::make_shared<Executor>();
  state_ = new_derived_state(*home);
  state_->lends = state_->borrows = true;
}

Resolver::~Resolver() {
  if (state_ == nullptr) return;
  bool wanted = true;
  state_->executor->quietly([&](Lock&) { wanted = !state_->dropped; });
  resolve({}, wanted ? std::make_exception_ptr(Error("the Promise was destroyed with no result"))
                     : nullptr);
}

void Resolver::resolve(Outcome outcome, std::exception_ptr error) noexcept {
  if (state_ == nullptr) return;  // A `forward` that failed has already done so.
  kept_.reset();
  FutureState& state = *std::exchange(state_, nullptr);
  const std::shared_ptr<Executor> executor = state.executor;  // The state may go meanwhile.
  executor->quietly(
      [&](Lock& lock) { executor->resolve(lock, state, std::move(outcome), std::move(error)); });
}

void Resolver::forward(Pending source) && {
  const Poster poster = state_->poster;
  source.feed(*state_);
  auto relay = make_continuation([resolver = std::move(*this)](Pending settled) mutable {
    try {
      resolver.fulfil(settled.take());
    } catch (...) {
      resolver.fail(std::current_exception());
    }
  });
  source.attach(std::move(relay), poster, Pending::When::later);
}

void Resolver::start(std::coroutine_handle<> task) const noexcept {
  // The task may end, and take this resolver with it.
  const std::shared_ptr<Executor> executor = state_->executor;
  const Poster poster = state_->poster;
  const auto first_stretch = [&] {
    const ContinuationScope scope(poster, ContinuationScope::poster());
    std::exchange(task, nullptr).resume();
  };
  executor->quietly([&](Lock& lock) {
    if (!executor->completions.run_soon(lock, std::ref(first_stretch))) {
      executor->run_later([task = std::exchange(task, nullptr)] { task.resume(); }, poster);
    }
    executor->schedule(lock);
  });
  if (task) first_stretch();  // An exit has sealed the lock, so it only gets as far as its error.
}

void Resolver::await(Pending source, std::unique_ptr<Continuation> resume) const {
  // In the task's first stretch its executor is only a guess, and no other thread has seen it.
  const bool is_first =
      ContinuationScope::starter() != 0 && ContinuationScope::poster() == state_->poster;
  if (is_first && source.has_job()) state_->executor = source.state().executor;
  source.feed(*state_);
  source.attach(std::move(resume), state_->poster, Pending::When::later);
}

void Resolver::end_borrow() const noexcept {
  state_->executor->quietly([this](Lock&) { state_->lends = false; });
}

}  // namespace uvcoll::detail
