// Every rank talks straight to every rank that it needs. Sums are formed in ring order, in one go.
//
//   reduce-scatter, all-gather, all-to-all   1 step   (p-1)/p n sent
//   all-reduce                               2 steps  2(p-1)/p n sent
//   reduce                                   2 steps  (p-1)/p n sent, and n/p more to the root
//   gather                                   1 step   n/p sent to the root
//   scatter                                  1 step   (p-1)/p n sent by the root
//   barrier                                  1 step   nothing sent
//   broadcast                                1 step   (p-1) n sent by the root
//   exclusive scan                           1 step   (p-1-r) n sent by rank r

#include "collectives/planners.hpp"

namespace uvcoll::detail::direct {

namespace {

/// Visits the other ranks in ring order, from this rank's right.
template <class Visit>
void for_others(const Shape& shape, Visit visit) {
  for (int k = 1; k != shape.world; ++k) visit(shape.wrap(shape.rank + k));
}

void sum_own_piece(Plan& plan, const Shape& shape, Region into) {
  plan.next_round();
  plan.fold(into, {}, Sum::complete);
  for_others(shape, [&](int peer) {
    plan.send(peer, in(shape.piece(peer)));
    plan.add_operand(from(peer));
  });
  plan.add_operand(in(shape.piece(shape.rank)));
}

void trade_pieces(Plan& plan, const Shape& shape, Region own) {
  for_others(shape, [&](int peer) {
    plan.send(peer, own);
    plan.receive(peer, out(shape.piece(peer)));
  });
}

void plan_all_reduce(Plan& plan, const Shape& shape) {
  const Region own = out(shape.piece(shape.rank));
  sum_own_piece(plan, shape, own);
  plan.next_round();
  trade_pieces(plan, shape, own);
}

void plan_reduce_scatter(Plan& plan, const Shape& shape) {
  sum_own_piece(plan, shape, out(shape.own_piece()));
}

void plan_all_gather(Plan& plan, const Shape& shape) {
  plan.next_round();
  plan.copy(in(shape.own_piece()), out(shape.piece(shape.rank)));
  trade_pieces(plan, shape, in(shape.own_piece()));
}

void plan_reduce(Plan& plan, const Shape& shape) {
  const Bounds piece = shape.piece(shape.rank);
  const Region sum = shape.rank == shape.root ? out(piece) : scratch(0, piece.size());
  sum_own_piece(plan, shape, sum);
  gather_pieces(plan, shape, sum);
}

void plan_gather(Plan& plan, const Shape& shape) {
  gather_pieces(plan, shape, in(shape.own_piece()));
}

void plan_scatter(Plan& plan, const Shape& shape) {
  plan.next_round();
  if (shape.rank == shape.root) {
    for_others(shape, [&](int peer) { plan.send(peer, in(shape.piece(peer))); });
    plan.copy(in(shape.piece(shape.rank)), out(shape.own_piece()));
  } else {
    plan.receive(shape.root, out(shape.own_piece()));
  }
}

void plan_broadcast(Plan& plan, const Shape& shape) {
  plan.next_round();
  if (shape.rank == shape.root) {
    for_others(shape, [&](int peer) { plan.send(peer, out(shape.window())); });
  } else {
    plan.receive(shape.root, out(shape.window()));
  }
}

void plan_all_to_all(Plan& plan, const Shape& shape) {
  plan.next_round();
  plan.copy(in(shape.piece(shape.rank)), out(shape.slice_of(shape.received[shape.rank])));
  for_others(shape, [&](int peer) {
    plan.send(peer, in(shape.piece(peer)));
    plan.receive(peer, out(shape.slice_of(shape.received[peer])));
  });
}

void plan_exclusive_scan(Plan& plan, const Shape& shape) {
  const Bounds window = shape.window();
  const Region lower = shape.in_place ? scratch(0, window.size()) : out(window);
  plan.next_round();
  for (int peer = shape.rank + 1; peer != shape.world; ++peer) plan.send(peer, in(window));
  plan.fold(lower, {});
  for (int peer = 0; peer != shape.rank; ++peer) plan.add_operand(from(peer));
  if (shape.in_place) {
    plan.next_round();
    plan.copy(lower, out(window));
  }
}

/// Nothing travels but each link's header for the call.
void plan_barrier(Plan& plan, const Shape& shape) {
  plan.next_round();
  for_others(shape, [&](int peer) {
    plan.send(peer, in({}));
    plan.receive(peer, out({}));
  });
}

/// In a world of one, nearly every collective is a copy.
void plan_solo(Plan& plan, const Shape& shape) {
  plan.next_round();
  plan.copy(in(shape.window()), out(shape.window()));
}

}  // namespace

void gather_pieces(Plan& plan, const Shape& shape, Region piece) {
  plan.next_round();
  if (shape.rank == shape.root) {
    plan.copy(piece, out(shape.piece(shape.rank)));
    for_others(shape, [&](int peer) { plan.receive(peer, out(shape.piece(peer))); });
  } else {
    plan.send(shape.root, piece);
  }
}

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, each_chunk};
const Planner reduce_scatter{plan_reduce_scatter, each_chunk};
const Planner all_gather{plan_all_gather, each_chunk};
const Planner reduce{plan_reduce, each_chunk};
const Planner gather{plan_gather, each_chunk};
const Planner scatter{plan_scatter, each_chunk};
const Planner all_to_all{plan_all_to_all, each_chunk};
const Planner broadcast{plan_broadcast, array};
const Planner exclusive_scan{plan_exclusive_scan, array};
const Planner barrier{plan_barrier, nothing};
const Planner solo{plan_solo, array};

}  // namespace uvcoll::detail::direct
