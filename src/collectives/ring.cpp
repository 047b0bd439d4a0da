// The ring: each rank sends to its right and receives from its left.
//
//   reduce-scatter, all-gather   p-1 steps     (p-1)/p n sent
//   all-reduce                   2(p-1) steps  2(p-1)/p n sent
//   reduce                       p steps       (p-1)/p n sent, and n/p more to the root
//   broadcast, exclusive scan    a chain of p-1 hops, n sent by all but its last rank

#include "collectives/planners.hpp"

namespace uvcoll::detail::ring {

namespace {

/// Step s sends chunk r-s-1, and adds this rank's part to the chunk r-s-2 that it receives.
template <class PlaceSum>
void add_around(Plan& plan, const Shape& shape, PlaceSum place_sum) {
  const int r = shape.rank;
  Region latest = in(shape.piece(r - 1));
  for (int s = 0; s <= shape.world - 2; ++s) {
    const Bounds piece = shape.piece(r - s - 2);
    const Sum sum = complete_if(s == shape.world - 2);
    plan.next_round();
    plan.send(shape.right(), latest);
    latest = place_sum(s, piece, sum);
    plan.fold(latest, {from(shape.left()), in(piece)}, sum);
  }
}

/// Step s sends chunk r-s, and stores the chunk r-s-1 that it receives.
void pass_around(Plan& plan, const Shape& shape, Region own) {
  const int r = shape.rank;
  for (int s = 0; s <= shape.world - 2; ++s) {
    plan.next_round();
    plan.send(shape.right(), s == 0 ? own : out(shape.piece(r - s)));
    plan.receive(shape.left(), out(shape.piece(r - s - 1)));
  }
}

/// Partial sums take turns in two scratch slots: one is sent while the other is filled.
Region scratch_slot(const Shape& shape, int step, Bounds piece) {
  const std::size_t slot = std::min(shape.slice, shape.chunks.longest());
  return scratch(step % 2 == 0 ? 0 : slot, piece.size());
}

void plan_all_reduce(Plan& plan, const Shape& shape) {
  add_around(plan, shape, [](int, Bounds piece, Sum) { return out(piece); });
  pass_around(plan, shape, out(shape.piece(shape.rank)));
}

void plan_reduce_scatter(Plan& plan, const Shape& shape) {
  add_around(plan, shape, [&](int s, Bounds piece, Sum sum) {
    return sum == Sum::complete ? out(shape.own_piece()) : scratch_slot(shape, s, piece);
  });
}

void plan_all_gather(Plan& plan, const Shape& shape) {
  pass_around(plan, shape, in(shape.own_piece()));
  plan.copy(in(shape.own_piece()), out(shape.piece(shape.rank)));
}

void plan_reduce(Plan& plan, const Shape& shape) {
  add_around(plan, shape, [&](int s, Bounds piece, Sum) { return scratch_slot(shape, s, piece); });
  direct::gather_pieces(plan, shape, scratch_slot(shape, shape.world - 2, shape.piece(shape.rank)));
}

void plan_broadcast(Plan& plan, const Shape& shape) {
  if (shape.rank != shape.root) {
    plan.next_round();
    plan.receive(shape.left(), out(shape.window()));
  }
  if (shape.right() != shape.root) {
    plan.next_round();
    plan.send(shape.right(), out(shape.window()));
  }
}

void plan_exclusive_scan(Plan& plan, const Shape& shape) {
  const Bounds window = shape.window();
  plan.next_round();
  if (shape.rank == 0) {
    plan.send(1, in(window));
    plan.next_round();
    plan.fold(out(window), {});
  } else if (shape.rank == shape.world - 1) {
    plan.receive(shape.left(), out(window));
  } else {
    const Region lower = shape.in_place ? scratch(window.size(), window.size()) : out(window);
    const Region with_own = scratch(0, window.size());
    plan.receive(shape.left(), lower);
    plan.next_round();
    plan.fold(with_own, {lower, in(window)});
    plan.next_round();
    plan.send(shape.right(), with_own);
    if (shape.in_place) plan.copy(lower, out(window));
  }
}

}  // namespace

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, each_chunk};
const Planner reduce_scatter{plan_reduce_scatter, each_chunk};
const Planner all_gather{plan_all_gather, each_chunk};
const Planner reduce{plan_reduce, each_chunk};
const Planner broadcast{plan_broadcast, array};
const Planner exclusive_scan{plan_exclusive_scan, array};

}  // namespace uvcoll::detail::ring
