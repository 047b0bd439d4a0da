// Whoever needs the sum fetches every rank's whole array, and adds them in either order.
//
//   all-reduce   1 step   (p-1) n sent
//   reduce       1 step   n sent to the root

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::gathered {
namespace {

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  const Bounds window = input.window();
  const Region sum = input.in_place ? scratch(0, window.size()) : out(window);
  plan.overwrites_posts = input.in_place;
  plan.next_round();
  send_to_all(plan, input, in(window));
  if (input.world == 2) {  // There is only one order, since every op commutes.
    const Operand own = in(window);
    plan.fold(sum, {input.rank == 0 ? own : from(0), input.rank == 0 ? from(1) : own},
              Sum::complete);
  } else {
    sum_from_all(plan, input, window, sum);
  }
  // Ranks may differ in working in place, and must begin any next stage in the same round.
  if (input.in_place || window.end != input.chunks.total()) plan.next_round();
  if (input.in_place) plan.copy(sum, out(window));
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  const Bounds window = input.window();
  plan.next_round();
  input.rank == input.root ? sum_from_all(plan, input, window, out(window))
                           : plan.send(input.root, in(window));
}

}  // namespace

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, array, one_node};
const Planner reduce{plan_reduce, array, one_node};

}  // namespace uvcoll::detail::gathered
