// Small arrays: fetch every rank's whole array, then form each chunk's sum locally, in ring order.
//
//   all-reduce            1 step            (p-1) n sent
//   log-step all-reduce   ceil(lg p) steps  (p-1) n sent
//   reduce                1 step            n sent to the root

#include "collectives/planners.hpp"

namespace uvcoll::detail::gathered {

namespace {

/// Where the array of the rank k places to the right is kept.
Region slot(const Shape& shape, int k, Bounds bounds) {
  const std::size_t start = static_cast<std::size_t>(k) * shape.chunks.total();
  return k == 0 ? in(bounds) : scratch(start + bounds.begin, bounds.size());
}

void receive_all(Plan& plan, const Shape& shape) {
  for (int k = 1; k != shape.world; ++k) {
    plan.receive(shape.wrap(shape.rank + k), slot(shape, k, shape.window()));
  }
}

void sum_in_ring_order(Plan& plan, const Shape& shape) {
  plan.next_round();
  for (int j = 0; j != shape.world && shape.chunks[j].size() != 0; ++j) {
    plan.fold(out(shape.chunks[j]), {}, Sum::complete);
    for (int k = 1; k <= shape.world; ++k) {
      plan.add_operand(slot(shape, shape.wrap(j + k - shape.rank), shape.chunks[j]));
    }
  }
}

void plan_all_reduce(Plan& plan, const Shape& shape) {
  plan.next_round();
  for (int k = 1; k != shape.world; ++k) plan.send(shape.wrap(shape.rank + k), in(shape.window()));
  receive_all(plan, shape);
  sum_in_ring_order(plan, shape);
}

void plan_log_step_all_reduce(Plan& plan, const Shape& shape) {
  const std::size_t all = shape.chunks.total() * static_cast<std::size_t>(shape.world);
  dissemination::all_gather_rotated(plan, shape, Chunks(all, shape.world));
  sum_in_ring_order(plan, shape);
}

void plan_reduce(Plan& plan, const Shape& shape) {
  plan.next_round();
  if (shape.rank == shape.root) {
    receive_all(plan, shape);
    sum_in_ring_order(plan, shape);
  } else {
    plan.send(shape.root, in(shape.window()));
  }
}

}  // namespace

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, nothing};
const Planner log_step_all_reduce{plan_log_step_all_reduce, nothing};
const Planner reduce{plan_reduce, nothing};

}  // namespace uvcoll::detail::gathered
