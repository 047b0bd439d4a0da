#include "loop/borrows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/call_stack.hpp"
#include "base/text.hpp"
#include "loop/imports.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// What a result still waits for within its executor.
struct Upstream {
  bool lends = false;
  bool has_call = false;
  std::unordered_set<Poster> posters;  // Of the code that has yet to yield a result.
  std::vector<std::shared_ptr<Import>> imports;
};

bool is_over(const FutureState* state) { return state == nullptr || state->ready; }

/// It also clears the marks, so that a borrow that is posted later is passed down all the way.
Upstream survey(FutureState& last) {
  Upstream upstream;
  for (std::vector todo{&last}; !todo.empty();) {
    FutureState& state = *todo.back();
    todo.pop_back();
    state.borrows = false;
    upstream.lends = upstream.lends || state.lends;
    upstream.has_call = upstream.has_call || (state.poster == 0 && !state.import);
    if (state.poster != 0) upstream.posters.insert(state.poster);
    if (state.import) upstream.imports.push_back(state.import);
    todo.insert(todo.end(), state.inputs.begin(), state.inputs.end());
  }
  return upstream;
}

/// Why a destructor must not wait for a peer just now, or nothing if it may.
std::string_view reason_not_to_wait(const Lock& lock) {
  if (!lock) return "inside a reduction function";
  if (std::uncaught_exceptions() != 0) return "while an exception was unwinding";
  return ContinuationScope::active() ? "inside a continuation" : "";
}

/// The watchdog knows only of calls, and the likeliest wait for a promise here is a deadlock.
void wait_in_destructor(Lock& lock, const FutureState& state) {
  Executor& executor = *state.executor;
  const auto patience = std::min(executor.stall_warning, forever);
  if (patience != 0ms && !executor.wait(lock, state, Clock::now() + patience) &&
      !executor.imports.empty()) {
    lock.unlock();
    executor.log(
        LogLevel::warn,
        fmt::format("the destructor of a task or a borrowing future has waited {}, perhaps "
                    "for a Promise; set or destroy that first",
                    describe(patience)));
    lock.lock();
  }
  executor.wait(lock, state, std::nullopt);
}

/// Where anything lends, the other imports are cut off too, or a task would go on later, when its
/// caller's variables are gone.
bool cancel_imports(const Upstream& upstream, std::string_view circumstance) {
  bool lent = upstream.lends;
  for (const std::shared_ptr<Import>& import : upstream.imports) {
    Lock lock = import->from->lock();
    lent = cancel_borrows(lock, import->source, circumstance) || lent;
  }
  if (!lent) return false;
  const auto text = fmt::format("the future that waited for this was dropped {}", circumstance);
  for (const auto& import : upstream.imports) {
    // No copy stays here: copies share their text by a count that ThreadSanitizer cannot see.
    std::exception_ptr error = std::make_exception_ptr(Error(text));
    import->resolve({}, std::move(error));
  }
  return true;
}

/// A continuation cannot wait for the tasks behind `state`, which may use its variables. So it runs
/// them itself, as far as they can go. True if they have posted another borrow.
bool run_tasks_here(Executor& executor, Lock& lock, FutureState* const& state) {
  Completions& completions = executor.completions;
  bool borrows = false;
  for (bool ran = true; ran && completions.await_turn(lock) && !is_over(state);) {
    borrows = borrows || state->borrows;
    const Upstream upstream = survey(*state);
    ran = false;
    while (!is_over(state) && completions.run_first_of(lock, upstream.posters)) ran = true;
  }
  completions.wake_sleepers();  // They may have stood back for a turn that was not taken.
  executor.schedule(lock);
  return borrows;
}

}  // namespace

bool pass_borrow_down(FutureState& first) {
  bool all_held = true;
  std::shared_ptr<Import> import;
  Lock lock = first.executor->lock();
  for (FutureState* state = &first; state != nullptr && !std::exchange(state->borrows, true);) {
    all_held = all_held && !state->dropped;
    if (std::shared_ptr<Import> outlet = state->outlet) {
      lock.unlock();
      import = std::move(outlet);
      lock = import->to->lock();
      state = import->copy;
    } else {
      // `wait_any` only looks on.
      state =
          state->dependent != nullptr && state->dependent->takes_first ? nullptr : state->dependent;
    }
  }
  return all_held;
}

void end_borrow(Lock& lock, FutureState& state) {
  std::string_view reason = reason_not_to_wait(lock);
  if (reason.empty()) {
    Executor& executor = *state.executor;
    // Most calls are over sooner than it pays to look at the stack.
    if (executor.wait(lock, state, Clock::now() + 1ms)) return;
    reason = exit_is_running()             ? "while exiting"
             : unloading_is_running()      ? "in a static's destructor"
             : signal_handler_is_running() ? "inside a signal handler"
                                           : "";
    if (reason.empty()) return wait_in_destructor(lock, state);
  }
  cancel_borrows(lock, &state, reason);
}

bool cancel_borrows(Lock& lock, FutureState* const& state, std::string_view circumstance) {
  const auto over = [&state] { return is_over(state); };
  const bool may_run = !signal_handler_is_running();
  bool lent = false;
  // Whenever the lock is released, a continuation may post another borrow, and a task may catch its
  // error and await something else.
  for (bool first = true; !over(); first = false) {
    Executor& executor = *state->executor;
    const bool may_lend = state->borrows || (lent && may_run);
    const Upstream upstream = survey(*state);
    const bool can_fail = upstream.has_call && !executor.job_failure();
    const bool can_do_more = may_lend && (can_fail || !upstream.imports.empty());
    if (!first && !can_do_more) break;

    // A task that awaits only imports can be ended without its job.
    if (upstream.lends && (upstream.has_call || upstream.imports.empty())) {
      executor.fail_job(
          lock, fmt::format("dropped the future of an unfinished borrowing call {}", circumstance));
    }
    lent = upstream.lends;
    if (!lock) break;
    if (!upstream.imports.empty()) {
      lock.unlock();
      lent = cancel_imports(upstream, circumstance);
      lock.lock();
    }
    if (!may_run) continue;
    if (ContinuationScope::active()) {
      const bool has_code = may_lend && !upstream.posters.empty();
      lent = (has_code && run_tasks_here(executor, lock, state)) || lent;
      continue;
    }
    // What is left waits on no peer: continuations, which may use the caller's variables.
    const Deadline deadline = exit_is_running() ? Deadline(Clock::now() + 1s) : std::nullopt;
    executor.drive_until(lock, [&] { return over() || executor.completions.idle(); }, deadline);
  }
  return lent;
}

}  // namespace uvcoll::detail
