// Small arrays: fetch every rank's whole array, then form each chunk's sum locally, in ring order.
//
//   all-reduce            1 step            (p-1) n sent
//   log-step all-reduce   ceil(lg p) steps  (p-1) n sent
//   reduce                1 step            n sent to the root

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::gathered {
namespace {

/// Where the array of the rank k places to the right is kept.
Region slot(const PlanInput& input, int k, Bounds bounds) {
  const std::size_t start = static_cast<std::size_t>(k) * input.chunks.total();
  return k == 0 ? in(bounds) : scratch(start + bounds.begin, bounds.size());
}

void receive_all(Plan& plan, const PlanInput& input) {
  for (int k = 1; k != input.world; ++k) {
    plan.receive(input.wrap(input.rank + k), slot(input, k, input.window()));
  }
}

void sum_in_ring_order(Plan& plan, const PlanInput& input) {
  plan.next_round();
  for (int j = 0; j != input.world && input.chunks[j].size() != 0; ++j) {
    plan.fold(out(input.chunks[j]), {}, Sum::complete);
    for (int k = 1; k <= input.world; ++k) {
      plan.add_operand(slot(input, input.wrap(j + k - input.rank), input.chunks[j]));
    }
  }
}

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  plan.next_round();
  for (int k = 1; k != input.world; ++k) plan.send(input.wrap(input.rank + k), in(input.window()));
  receive_all(plan, input);
  sum_in_ring_order(plan, input);
}

void plan_log_step_all_reduce(Plan& plan, const PlanInput& input) {
  const std::size_t all = input.chunks.total() * static_cast<std::size_t>(input.world);
  dissemination::all_gather_rotated(plan, input, Chunks(all, input.world));
  sum_in_ring_order(plan, input);
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  plan.next_round();
  if (input.rank == input.root) {
    receive_all(plan, input);
    sum_in_ring_order(plan, input);
  } else {
    plan.send(input.root, in(input.window()));
  }
}

}  // namespace

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, nothing};
const Planner log_step_all_reduce{plan_log_step_all_reduce, nothing};
const Planner reduce{plan_reduce, nothing};

}  // namespace uvcoll::detail::gathered
