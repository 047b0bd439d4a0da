#include "loop/completions.hpp"

#include <utility>

namespace uvcoll::detail {

void Completions::run_due(Lock& lock) { run(lock, std::exchange(due_, {})); }

void Completions::run_now(Lock& lock, State& state) {
  while (running_ && running_here != this) sleep(lock, std::nullopt);
  RequestQueue just_this;
  just_this.push(state);
  run(lock, just_this);
}

void Completions::run(Lock& lock, RequestQueue states) {
  const bool was_running = std::exchange(running_, true);
  const Completions* outer = std::exchange(running_here, this);
  ++depth;
  lock.unlock();
  while (!states.empty()) {
    auto& state = static_cast<State&>(states.pop());
    const std::unique_ptr<Continuation> continuation = std::move(state.continuation);
    // With no continuation the future was dropped, and what it held is destroyed here.
    Pending settled(&state);
    if (continuation) continuation->run(std::move(settled));
  }
  lock.lock();
  --depth;
  running_here = outer;
  running_ = was_running;
  wake_sleepers();
}

void Completions::sleep(Lock& lock, std::optional<Clock::time_point> deadline) {
  ++sleepers_;
  if (deadline) {
    changed_.wait_until(lock, *deadline);
  } else {
    changed_.wait(lock);  // NOLINT(*-spuriously-wake-up-functions): every caller loops.
  }
  --sleepers_;
}

}  // namespace uvcoll::detail
