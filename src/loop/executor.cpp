#include "loop/executor.hpp"

#include <utility>
#include <vector>

#include "base/call_stack.hpp"
#include "loop/imports.hpp"

namespace uvcoll::detail {

void refuse_to_wait() {
  throw UsageError(
      "a continuation or a coroutine must not wait, since nothing else can run meanwhile; "
      "return the future from it, or co_await it");
}

bool Executor::contend_quietly(Lock& lock) {
  if (mutex.held_here()) {
    if (!exit_is_running()) return true;
    seal_for_exit(true);
  }
  if (mutex.sealed()) return false;
  while (!lock.try_lock_until(Clock::now() + std::chrono::seconds(1))) {
    // The holder may be waiting for something that the exit has interrupted.
    if (exit_is_running()) return false;
  }
  return true;
}

void Executor::log(LogLevel level, std::string_view text) const noexcept {
  const ContinuationScope in_handler(ContinuationScope::poster());
  log_.write(level, text);
}

void Executor::run_later(std::function<void()> action, Poster poster) {
  FutureState& later = new_future();
  later.continuation = make_continuation([action = std::move(action)](Pending) { action(); });
  later.next_poster = poster;
  completions.settle(later);
}

void Executor::resolve(Lock& lock, FutureState& state, Outcome outcome, std::exception_ptr error) {
  state.storage = std::move(outcome.storage);
  state.received = outcome.received;
  state.error = std::move(error);
  completions.settle(state);
  if (completions.can_run()) schedule(lock);
}

bool Executor::wait(Lock& lock, const FutureState& future, Deadline deadline) {
  if (!future.ready && ContinuationScope::active()) refuse_to_wait();
  drive_until(lock, [&future] { return future.ready; }, deadline);
  return future.ready;
}

void Executor::drive_until(Lock& lock, const std::function<bool()>& done, Deadline deadline) {
  while (!done()) {
    const Deadline wake_at = poll_sources(*this, lock, deadline);
    const bool runs = completions.can_run();
    if (runs) schedule(lock);
    if (done() || (deadline && Clock::now() >= *deadline)) return;
    if (!runs) completions.sleep(lock, wake_at);  // Otherwise there may be a new source to poll.
  }
}

void Executor::schedule(Lock& lock) {
  if (!lock || !completions.can_run()) return;
  auto*& queue = ContinuationScope::next_executors;
  if (queue != nullptr) {  // So that a chain through any number of executors needs no stack.
    queue->push_back(shared_from_this());
    return;
  }
  std::vector next{shared_from_this()};
  lock.unlock();
  queue = &next;
  while (!next.empty()) {
    for (const std::shared_ptr<Executor>& executor : std::exchange(next, {})) {
      executor->quietly([&](Lock& held) {
        while (executor->completions.can_run()) executor->completions.run_due(held);
      });
    }
  }
  queue = nullptr;
  lock.lock();
}

void Executor::seal_for_exit(bool /*success*/) noexcept {
  note_exit();
  seal("exit was called in a signal handler or inside one of this job's calls, and has ended it");
}

void Executor::seal(const char* reason) noexcept {
  mutex.seal(reason);
  completions.interrupt_sleepers();
}

}  // namespace uvcoll::detail
