// Each step doubles what a leader knows, by hearing from the one 1, 2, 4... nodes to its right.
// Where nodes have several ranks, a step before gathers theirs and a step after tells them.
//
//   all-gather   ceil(lg h) steps   (h-1)/h n sent
//   barrier      ceil(lg h) steps   nothing sent

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::dissemination {
namespace {

void plan_all_gather(Plan& plan, const PlanInput& input) {
  const Region all = out({0, input.chunks.total()});
  all_gather_rotated(plan, input, input.chunks);
  plan.next_round();
  if (input.leads()) unrotate(plan, scratch(0, all.count), input.chunks.offset(input.rank), all);
  pass_to_node(plan, input, all);
}

void plan_barrier(Plan& plan, const PlanInput& input) {
  all_gather_rotated(plan, input, Chunks(0, input.world));
  pass_to_node(plan, input, out({}));
}

}  // namespace

std::size_t run_length(const Chunks& chunks, int parts, int first, int count) {
  const int end = first + count;
  return end <= parts ? chunks.offset(end) - chunks.offset(first)
                      : chunks.total() - chunks.offset(first) + chunks.offset(end - parts);
}

void all_gather_rotated(Plan& plan, const PlanInput& input, const Chunks& chunks) {
  const Node node = input.node();
  const Region own = in({0, chunks[input.rank].size()});
  const Region all = scratch(0, chunks.total());
  const auto length = [&](int ranks) { return run_length(chunks, input.world, node.first, ranks); };
  plan.next_round();
  if (input.leads()) {
    plan.copy(own, all[{0, own.count}]);
    for (int k = 1; k != node.size(); ++k) {
      plan.receive(node.first + k, all[{length(k), length(k + 1)}]);
    }
  } else {
    plan.send(node.first, own);
  }
  exchange_among_leaders(plan, input, all, [&](int count) {
    const Node last = input.nodes[input.node_index() + count - 1];
    return length(input.wrap(last.end - 1 - node.first) + 1);
  });
}

void unrotate(Plan& plan, Region rotated, std::size_t first, Region into) {
  const std::size_t wraps_at = into.count - first;
  plan.copy(rotated[{0, wraps_at}], into[{first, into.count}]);
  plan.copy(rotated[{wraps_at, into.count}], into[{0, first}]);
}

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_gather{plan_all_gather, nothing, any_nodes};
const Planner barrier{plan_barrier, nothing, any_nodes};

}  // namespace uvcoll::detail::dissemination
