// Each step doubles what a rank knows, by hearing from the rank 1, 2, 4... places to its right.
//
//   all-gather   ceil(lg p) steps   (p-1)/p n sent
//   barrier      ceil(lg p) steps   nothing sent

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::dissemination {
namespace {

/// The length of `count` chunks from `first` on, wrapping round.
std::size_t run_length(const Chunks& chunks, int world, int first, int count) {
  const int end = first + count;
  return end <= world ? chunks.offset(end) - chunks.offset(first)
                      : chunks.total() - chunks.offset(first) + chunks.offset(end - world);
}

void plan_all_gather(Plan& plan, const PlanInput& input) {
  all_gather_rotated(plan, input, input.chunks);
  const std::size_t own = input.chunks.offset(input.rank);
  const std::size_t total = input.chunks.total();
  plan.next_round();
  plan.copy(scratch(0, total - own), out({own, total}));
  plan.copy(scratch(total - own, own), out({0, own}));
}

void plan_barrier(Plan& plan, const PlanInput& input) {
  for (int distance = 1; distance < input.world; distance *= 2) {
    plan.next_round();
    plan.send(input.wrap(input.rank - distance), in({}));
    plan.receive(input.wrap(input.rank + distance), out({}));
  }
}

}  // namespace

void all_gather_rotated(Plan& plan, const PlanInput& input, const Chunks& chunks) {
  const auto length = [&](int count) { return run_length(chunks, input.world, input.rank, count); };
  plan.next_round();
  plan.copy(in({0, length(1)}), scratch(0, length(1)));
  for (int held = 1; held < input.world; held *= 2) {
    const int more = std::min(held, input.world - held);
    plan.next_round();
    plan.send(input.wrap(input.rank - held), scratch(0, length(more)));
    plan.receive(input.wrap(input.rank + held),
                 scratch(length(held), length(held + more) - length(held)));
  }
}

using enum Planner::Slices;
const Planner all_gather{plan_all_gather, nothing};
const Planner barrier{plan_barrier, nothing};

}  // namespace uvcoll::detail::dissemination
