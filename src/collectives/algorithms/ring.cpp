// The ring: each rank sends to its right and receives from its left.
//
//   reduce-scatter, all-gather   p-1 steps     (p-1)/p n sent
//   all-reduce                   2(p-1) steps  2(p-1)/p n sent
//   reduce                       p steps       (p-1)/p n sent, and n/p more to the root
//   broadcast, scans             a chain of p-1 hops, n sent by all but its last rank

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::ring {
namespace {

/// Step s sends chunk r-s-1, and adds this rank's part to the chunk r-s-2 that it receives.
template <class PlaceSum>
void add_around(Plan& plan, const PlanInput& input, PlaceSum place_sum) {
  const int r = input.rank;
  Region latest = in(input.piece(r - 1));
  for (int s = 0; s <= input.world - 2; ++s) {
    const Bounds piece = input.piece(r - s - 2);
    const Sum sum = complete_if(s == input.world - 2);
    plan.next_round();
    plan.send(input.right(), latest);
    latest = place_sum(s, piece, sum);
    plan.fold(latest, {from(input.left()), in(piece)}, sum);
  }
}

/// Step s sends chunk r-s, and stores the chunk r-s-1 that it receives.
void pass_around(Plan& plan, const PlanInput& input, Region own) {
  const int r = input.rank;
  for (int s = 0; s <= input.world - 2; ++s) {
    plan.next_round();
    plan.send(input.right(), s == 0 ? own : out(input.piece(r - s)));
    plan.receive(input.left(), out(input.piece(r - s - 1)));
  }
}

/// Partial sums take turns in two scratch slots: one is sent while the other is filled.
Region scratch_slot(const PlanInput& input, int step, Bounds piece) {
  const std::size_t slot = std::min(input.slice, input.chunks.longest());
  return scratch(step % 2 == 0 ? 0 : slot, piece.size());
}

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  add_around(plan, input, [](int, Bounds piece, Sum) { return out(piece); });
  pass_around(plan, input, out(input.piece(input.rank)));
}

void plan_reduce_scatter(Plan& plan, const PlanInput& input) {
  add_around(plan, input, [&](int s, Bounds piece, Sum sum) {
    return sum == Sum::complete ? out(input.own_piece()) : scratch_slot(input, s, piece);
  });
}

void plan_all_gather(Plan& plan, const PlanInput& input) {
  pass_around(plan, input, in(input.own_piece()));
  plan.copy(in(input.own_piece()), out(input.piece(input.rank)));
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  add_around(plan, input, [&](int s, Bounds piece, Sum) { return scratch_slot(input, s, piece); });
  direct::gather_pieces(plan, input, scratch_slot(input, input.world - 2, input.piece(input.rank)));
}

void plan_broadcast(Plan& plan, const PlanInput& input) { tree::pass_down(plan, input, 1); }

/// Sums travel from `sums`, which decides whether 16-bit floats are rounded at each hop.
template <bool inclusive, Buffer sums>
void plan_scan(Plan& plan, const PlanInput& input) {
  const Bounds window = input.window();
  plan.next_round();
  if (input.rank == 0) {
    plan.send(1, in(window));
    plan.next_round();
    inclusive ? plan.copy(in(window), out(window)) : plan.fold(out(window), {});
    return;
  }
  const Buffer arrives = input.rank == 1 ? Buffer::scratch : sums;
  const bool is_last = input.rank == input.world - 1;
  const bool detours = inclusive || (input.in_place && !is_last) || arrives == Buffer::partial;
  const Region lower = detours ? Region{arrives, window.size(), window.size()} : out(window);
  const Region with_own{sums, 0, window.size()};
  plan.receive(input.left(), lower);
  if (!is_last) {
    plan.next_round();
    plan.fold(with_own, {lower, in(window)});
  }
  if (!is_last || detours) plan.next_round();
  if (!is_last) plan.send(input.right(), with_own);
  if (inclusive) {
    plan.fold(out(window), {lower, in(window)}, Sum::complete);
  } else if (detours) {
    plan.copy(lower, out(window));
  }
}

}  // namespace

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, each_chunk};
const Planner reduce_scatter{plan_reduce_scatter, each_chunk};
const Planner all_gather{plan_all_gather, each_chunk};
const Planner reduce{plan_reduce, each_chunk};
const Planner broadcast{plan_broadcast, array, any_nodes};
const Planner exclusive_scan{plan_scan<false, Buffer::scratch>, array};
const Planner exclusive_scan_rounding_once{plan_scan<false, Buffer::partial>, array};
const Planner inclusive_scan{plan_scan<true, Buffer::scratch>, array};
const Planner inclusive_scan_rounding_once{plan_scan<true, Buffer::partial>, array};

}  // namespace uvcoll::detail::ring
