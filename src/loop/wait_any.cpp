// Waiting for the first of several futures, without spending any.

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/errors.hpp>
#include <vector>

#include "loop/executor.hpp"

namespace uvcoll::detail {
namespace {

using States = std::span<FutureState* const>;

/// Visits each run of states that have one executor.
template <class Visit>
void for_each_run(States states, Visit visit) {
  while (!states.empty()) {
    const Executor* const executor = states.front()->executor.get();
    const auto end = std::ranges::find_if(
        states, [&](const FutureState* state) { return state->executor.get() != executor; });
    visit(States(states.begin(), end));
    states = {end, states.end()};
  }
}

/// The one that has been ready for longest, so that a busy source cannot starve the others. Between
/// executors, the one that has had fewer results goes first.
const FutureState* first_ready(States states) {
  const FutureState* first = nullptr;
  std::uint64_t earliest = UINT64_MAX;
  for_each_run(states, [&](States run) {
    const Lock lock = run.front()->executor->lock();
    for (const FutureState* state : run) {
      if (!state->ready || state->ready_at >= earliest) continue;
      first = state;
      earliest = state->ready_at;
    }
  });
  return first;
}

/// A future that is ready as soon as one of its inputs is. They have one executor, and outlive it.
class FirstOf {
 public:
  explicit FirstOf(States inputs) : input_(*inputs.front()) {
    Executor& executor = *input_.executor;
    const Lock lock = executor.lock();
    if (std::ranges::any_of(inputs, &FutureState::dependent)) {
      throw UsageError("wait_any: another thread is in wait_any for one of these futures");
    }
    state = &executor.new_future();
    future = Pending(state);
    state->inputs.reserve(inputs.size());
    if (std::ranges::any_of(inputs, &FutureState::ready)) {
      executor.completions.settle(*state);
      return;
    }
    state->takes_first = true;
    state->taken_for = this;
    for (FutureState* input : inputs) state->add_input(*input);
  }
  FirstOf(const FirstOf&) = delete;
  FirstOf& operator=(const FirstOf&) = delete;

  /// `state` may be gone by now, but only if it has let go of the inputs, which another thread
  /// may have taken since.
  ~FirstOf() {
    input_.executor->quietly([this](Lock& lock) {
      if (input_.dependent == nullptr || input_.dependent->taken_for != this) return;
      Executor& executor = *input_.executor;
      executor.completions.settle_first_of(*state);
      if (executor.completions.can_run()) executor.schedule(lock);
    });
  }

  FutureState* state = nullptr;
  Pending future;

 private:
  FutureState& input_;
};

}  // namespace

std::size_t Pending::wait_any(std::span<const Pending* const> inputs) {
  return wait_any(inputs, std::nullopt);
}

std::size_t Pending::wait_any(std::span<const Pending* const> inputs,
                              std::optional<std::chrono::duration<double>> limit) {
  const auto wait = [limit](const Pending& first) {
    limit ? void(first.wait_for(*limit)) : first.wait();
  };
  std::vector<FutureState*> states;
  states.reserve(inputs.size());
  for (const Pending* input : inputs) {
    if (input->valid()) states.push_back(input->state_);
  }
  if (states.empty()) {
    throw UsageError(inputs.empty() ? "wait_any: there is no future to wait for"
                                    : "wait_any: every future is empty or spent");
  }

  const FutureState* ready = first_ready(states);
  if (ready == nullptr) {
    if (ContinuationScope::active()) refuse_to_wait();
    // A future may be listed twice. This also puts those of one executor side by side.
    std::ranges::sort(states, {}, [](const FutureState* state) {
      return std::pair(state->executor.get(), state);
    });
    states.erase(std::ranges::unique(states).begin(), states.end());
    std::list<FirstOf> runs;
    for_each_run(states, [&](States run) { runs.emplace_back(run); });
    if (runs.size() == 1) {
      wait(runs.front().future);
    } else {
      // The wait is in one of their jobs, which imports what lives elsewhere.
      const auto in_job =
          std::ranges::find_if(runs, [](const FirstOf& run) { return run.future.has_job(); });
      const FutureState& home = *(in_job != runs.end() ? *in_job : runs.front()).state;
      std::vector<FutureState*> at_home;
      for (FirstOf& run : runs) {
        if (run.state->executor != home.executor) run.future.move_to(home);
        at_home.push_back(run.future.state_);
      }
      const FirstOf first(at_home);
      wait(first.future);
    }
    ready = first_ready(states);
  }
  const auto is_it = [&](const Pending* input) {
    return ready != nullptr && input->state_ == ready;
  };
  return static_cast<std::size_t>(std::ranges::find_if(inputs, is_it) - inputs.begin());
}

}  // namespace uvcoll::detail
