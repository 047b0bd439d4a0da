#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <uvcoll/detail/pending.hpp>
#include <vector>

#include "engine/request.hpp"
#include "loop/continuation_scope.hpp"
#include "loop/reduction_watch.hpp"

namespace uvcoll::detail {

class Group;
struct Import;

/// What lies behind a future: a call's request, or a result derived from other futures.
///
/// It has two ends. The future's end owns it, unless that is dropped or given a continuation before
/// the result is there; then `Completions` does. Its executor's lock guards it.
struct FutureState : Request {
  /// Until `input` is ready, this waits for it. They have the same executor.
  void add_input(FutureState& input) {
    input.slot = inputs.size();
    inputs.push_back(&input);
    input.dependent = this;
  }

  void leave_dependent() noexcept {
    std::vector<FutureState*>& siblings = std::exchange(dependent, nullptr)->inputs;
    siblings[slot] = siblings.back();
    siblings[slot]->slot = slot;
    siblings.pop_back();
  }

  [[gnu::cold]] void tell_observers() noexcept {
    for (const auto& observer : std::exchange(observers, {}))
      observer->on_ready(!failure && !error);
  }

  std::shared_ptr<Executor> executor;
  std::unique_ptr<Continuation> continuation;
  std::exception_ptr error;  // What a continuation threw; a call fails with `failure` instead.
  ReductionWatch::Watched combiner;

  bool ready = false;
  bool lends = false;    // It uses the caller's memory itself: a borrowing call, or a task.
  bool borrows = false;  // It lends, or is derived from one that did.
  bool dropped = false;
  bool is_late = false;             // A long wait for it has run out, so the next need not spin.
  bool takes_first = false;         // It is ready as soon as one of its inputs is.
  const void* taken_for = nullptr;  // The `wait_any` that has set that.
  std::uint64_t ready_at = 0;       // Counts the results of its executor.
  Group* receives_in = nullptr;     // For a receive.
  Poster poster = 0;                // Of the code that yields this result; zero for a call.
  Poster next_poster = 0;           // Of `continuation`.

  FutureState* dependent = nullptr;
  std::size_t slot = 0;  // Among the dependent's inputs.
  std::vector<FutureState*> inputs;
  std::vector<std::unique_ptr<Observer>> observers;
  std::shared_ptr<Import> import;  // If this stands for a future of another executor.
  std::shared_ptr<Import> outlet;  // If a future of another executor stands for this.
};

}  // namespace uvcoll::detail
