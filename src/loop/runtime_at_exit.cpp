// What a job does when its process exits, or unloads the library.

#include "base/call_stack.hpp"
#include "loop/runtime.hpp"

namespace uvcoll::detail {

bool Runtime::abandon_handle() noexcept {
  if (mutex.sealed()) return true;
  if (!signal_handler_is_exiting()) return false;
  // Not left to the exit hook: what holds this handle may go on to free buffers or join a waiter.
  quietly([this](Lock&) {
    if (--handles_ == 0) depart_in_handler(true);
  });
  return true;
}

bool Runtime::leave(Ending ending) noexcept try {
  if (mutex.held_here()) seal_for_exit(ending.success);
  if (mutex.sealed()) return false;
  // Another thread may be stuck in a reduction function.
  const auto patience = ending.unloading ? forever : std::chrono::seconds(1);
  const Lock lock(mutex, Clock::now() + patience);
  if (!lock) return false;
  const bool in_handler = signal_handler_is_running();
  if (closes_later_ && ending.success && !in_handler) {
    driver.take_over();
    return true;
  }
  closes_later_ = false;
  if (ending.unloading) {
    abandon_calls();
    driver.request_progress();
  } else if (state.world == 1) {  // Nobody waits for it, so statics may still use it.
    if (state.trace) state.trace->flush_quietly();
    driver.dismiss_thread();
  } else {
    in_handler ? depart_in_handler(ending.success) : depart(ending.success);
  }
  return false;
} catch (const UsageError&) {  // It has just been sealed.
  return false;
}

bool Runtime::advance_close() noexcept {
  constexpr std::chrono::milliseconds turn{10};
  const auto closed = [this] { return !closes_later_ || state.over(); };
  bool closing = false;
  quietly([&](Lock& lock) {
    closing = !closed() && !waiter.drive_until(lock, closed, Clock::now() + turn);
  });
  return closing;
}

void Runtime::await_end(Ending ending) noexcept {
  quietly([&](Lock& lock) {
    if (ending.unloading) {
      driver.leave_app_loop();
      wait_until_idle(lock);
      stop(lock, std::nullopt);
      return;
    }
    if (closes_later_) depart(true);
    // The rest of the exit may yet unload the code that the thread runs.
    driver.join_thread(lock, Clock::now() + time_to_stop);
  });
}

/// Only what is quick: the kernel is about to do the rest.
void Runtime::depart(bool success) {
  note_exit();
  abandon_calls();
  if (success) state.network.say_goodbye();
  if (state.trace) state.trace->flush_quietly();
  driver.halt();
}

/// Giving up the calls would free memory, and the handler may have interrupted `malloc`.
void Runtime::depart_in_handler(bool success) {
  if (state.trace) state.trace->flush_quietly();
  seal_for_exit(success);
}

void Runtime::seal_for_exit(bool success) noexcept {
  state.network.cancel_zero_copy();
  if (success) state.network.say_goodbye();
  Executor::seal_for_exit(success);
  driver.end_sealed_thread(Clock::now() + time_to_stop);
}

}  // namespace uvcoll::detail
