#include "unit/collectives/symbolic_run.hpp"

#include "collectives/selection.hpp"
#include "support/catch.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

TEST_CASE("the checker refuses bad plans") {
  const auto run = [](void (*plan)(Plan&, const PlanInput&), bool in_place = false) {
    const Planner planner{plan, Planner::Slices::nothing};
    return run_symbolically({&planner, Kind::all_reduce, 2, 0, 4, false, in_place});
  };
  const auto swap_and_add = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.send(input.right(), in(input.window()));
    plan.fold(out(input.window()), {from(input.left()), in(input.window())});
  };
  const auto send_first = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.send(input.right(), in(input.window()));
    plan.next_round();
    plan.receive(input.left(), out(input.window()));
  };
  const auto add_twice = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.fold(out(input.window()), {in(input.window()), in(input.window())});
  };
  CHECK_THROWS_WITH(run(swap_and_add), contains("not divided"));
  CHECK_THROWS_WITH(run(swap_and_add, true), contains("also sent"));
  CHECK_THROWS_WITH(run(send_first), contains("deadlock"));
  CHECK_THROWS_WITH(run(add_twice), contains("added twice"));
  CHECK_THROWS_WITH(run(direct::single_rank.plan), contains("wrong contributions"));

  const auto overwrite_loan = [](Plan& plan, const PlanInput& input) {
    gathered::all_reduce.plan(plan, input);
    plan.overwrites_posts = false;
  };
  const Planner planner{overwrite_loan, Planner::Slices::nothing, Planner::Takes::one_node};
  CHECK_THROWS_WITH(
      run_symbolically({&planner, Kind::all_reduce, 2, 0, 4, false, true, unsliced, {0, 2}}),
      contains("lent is written"));
}
