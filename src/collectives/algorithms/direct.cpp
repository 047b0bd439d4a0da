// Every rank talks straight to every rank that it needs. Sums are formed in either order, in one
// go.
//
//   reduce-scatter, all-gather, all-to-all   1 step   (p-1)/p n sent
//   all-reduce                               2 steps  2(p-1)/p n sent
//   reduce                                   2 steps  (p-1)/p n sent, and n/p more to the root
//   gather                                   1 step   n/p sent to the root
//   scatter                                  1 step   (p-1)/p n sent by the root
//   barrier                                  1 step   nothing sent
//   broadcast                                1 step   (p-1) n sent by the root
//   scans                                    1 step   (p-1-r) n sent by rank r

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::direct {
namespace {

void sum_own_piece(Plan& plan, const PlanInput& input, Region into) {
  plan.next_round();
  for_others(input, [&](int peer) { plan.send(peer, in(input.piece(peer))); });
  if (input.order == Order::pairwise) {
    sum_from_all(plan, input, input.piece(input.rank), into);
    return;
  }
  plan.fold(into, {}, Sum::complete);
  for_others(input, [&](int peer) { plan.add_operand(from(peer)); });
  plan.add_operand(in(input.piece(input.rank)));
}

void exchange_pieces(Plan& plan, const PlanInput& input, Region own) {
  send_to_all(plan, input, own);
  for_others(input, [&](int peer) { plan.receive(peer, out(input.piece(peer))); });
}

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  const Region own = out(input.piece(input.rank));
  sum_own_piece(plan, input, own);
  plan.next_round();
  exchange_pieces(plan, input, own);
}

void plan_reduce_scatter(Plan& plan, const PlanInput& input) {
  sum_own_piece(plan, input, out(input.own_piece()));
}

void plan_all_gather(Plan& plan, const PlanInput& input) {
  plan.next_round();
  plan.copy(in(input.own_piece()), out(input.piece(input.rank)));
  exchange_pieces(plan, input, in(input.own_piece()));
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  const Bounds piece = input.piece(input.rank);
  const Region sum = input.rank == input.root ? out(piece) : scratch(0, piece.size());
  sum_own_piece(plan, input, sum);
  gather_pieces(plan, input, sum);
}

void plan_gather(Plan& plan, const PlanInput& input) {
  gather_pieces(plan, input, in(input.own_piece()));
}

void plan_scatter(Plan& plan, const PlanInput& input) {
  plan.next_round();
  if (input.rank == input.root) {
    for_others(input, [&](int peer) { plan.send(peer, in(input.piece(peer))); });
    plan.copy(in(input.piece(input.rank)), out(input.own_piece()));
  } else {
    plan.receive(input.root, out(input.own_piece()));
  }
}

void plan_broadcast(Plan& plan, const PlanInput& input) {
  plan.next_round();
  if (input.rank == input.root) {
    send_to_all(plan, input, out(input.window()));
  } else {
    plan.receive(input.root, out(input.window()));
  }
}

void plan_all_to_all(Plan& plan, const PlanInput& input) {
  plan.next_round();
  plan.copy(in(input.piece(input.rank)), out(input.slice_of(input.received[input.rank])));
  for_others(input, [&](int peer) {
    plan.send(peer, in(input.piece(peer)));
    plan.receive(peer, out(input.slice_of(input.received[peer])));
  });
}

template <bool inclusive>
void plan_scan(Plan& plan, const PlanInput& input) {
  const Bounds window = input.window();
  const Region sum = input.in_place ? scratch(0, window.size()) : out(window);
  plan.next_round();
  plan.overwrites_posts = input.in_place;
  for (int peer = input.rank + 1; peer != input.world; ++peer) plan.send(peer, in(window));
  plan.fold(sum, {}, complete_if(inclusive));
  for (int peer = 0; peer != input.rank; ++peer) plan.add_operand(from(peer));
  if (inclusive) plan.add_operand(in(window));
  plan.next_round();
  if (input.in_place) plan.copy(sum, out(window));
}

/// Nothing travels but the call's signature.
void plan_barrier(Plan& plan, const PlanInput& input) {
  plan.next_round();
  send_to_all(plan, input, in({}));
  for_others(input, [&](int peer) { plan.receive(peer, out({})); });
}

/// In a world of one, nearly every collective is a copy.
void plan_solo(Plan& plan, const PlanInput& input) {
  plan.next_round();
  plan.copy(in(input.window()), out(input.window()));
}

}  // namespace

void gather_pieces(Plan& plan, const PlanInput& input, Region piece) {
  plan.next_round();
  if (input.rank == input.root) {
    plan.copy(piece, out(input.piece(input.rank)));
    for_others(input, [&](int peer) { plan.receive(peer, out(input.piece(peer))); });
  } else {
    plan.send(input.root, piece);
  }
}

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, each_chunk, one_node};
const Planner reduce_scatter{plan_reduce_scatter, each_chunk, one_node};
const Planner all_gather{plan_all_gather, each_chunk, any_nodes};
const Planner reduce{plan_reduce, each_chunk, one_node};
const Planner gather{plan_gather, each_chunk, any_nodes};
const Planner scatter{plan_scatter, each_chunk, any_nodes};
const Planner all_to_all{plan_all_to_all, each_chunk, any_nodes};
const Planner broadcast{plan_broadcast, array, any_nodes};
const Planner exclusive_scan{plan_scan<false>, array, one_node};
const Planner inclusive_scan{plan_scan<true>, array, one_node};
const Planner barrier{plan_barrier, nothing, any_nodes};
const Planner single_rank{plan_solo, array};

}  // namespace uvcoll::detail::direct
