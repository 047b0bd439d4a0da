#include "loop/completions.hpp"

namespace uvcoll::detail {

void Completions::run_due(Lock& lock) { run(lock, std::exchange(due_, {})); }

void Completions::run_now(Lock& lock, FutureState& state) {
  ++next_runners_;
  while (running() && runner_ != std::this_thread::get_id()) sleep(lock, std::nullopt);
  --next_runners_;
  RequestQueue just_this;
  just_this.push(state);
  run(lock, just_this);
}

void Completions::run(Lock& lock, RequestQueue states) {
  const std::thread::id outer_runner = std::exchange(runner_, std::this_thread::get_id());
  ++depth;
  lock.unlock();
  while (!states.empty()) {
    auto& state = static_cast<FutureState&>(states.pop());
    const std::unique_ptr<Continuation> continuation = std::move(state.continuation);
    // With no continuation the future was dropped, and what it held is destroyed here.
    Pending settled(&state);
    if (continuation) continuation->run(std::move(settled));
  }
  lock.lock();
  --depth;
  runner_ = outer_runner;
  wake_sleepers();
}

void Completions::sleep(Lock& lock, Deadline deadline) {
  ++sleepers_;
  if (deadline) {
    changed_.wait_until(lock, *deadline);
  } else {
    changed_.wait(lock);  // NOLINT(*-spuriously-wake-up-functions): every caller loops.
  }
  --sleepers_;
}

}  // namespace uvcoll::detail
