// A ring of nodes, for large arrays, with the bits of the ring of ranks. A node's share is its
// ranks' chunks. The sum of chunk j starts in its own node with the ranks after j, goes round while
// each node adds all of its ranks, and comes back for the ranks up to j. Between nodes:
//
//   reduce-scatter   h steps      at most n sent by a node
//   all-gather       h-1 steps    (h-1)/h n
//   all-reduce       2h-1 steps   at most (2h-1)/h n
//   reduce           h+1 steps    at most n, and n/h more to the root
//
// Each lane is a part of every share, and a ring of its own. It needs h > 1.

#include "collectives/algorithms/lanes.hpp"
#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::node_ring {
namespace {

class LaneRing : public Lanes {
 public:
  LaneRing(Plan& plan, const PlanInput& input)
      : Lanes(input, input.longest_share()),
        plan_(plan),
        input_(input),
        node_(input.node()),
        index_(input.node_index()),
        slot_length_(Chunks(std::min(input.slice, input.longest_share()), count()).longest()) {}

  /// Leaves the sum of `own_piece` in `into`.
  void add_around(Region into) {
    const int nodes = input_.nodes.count();
    hand_to_lanes(index_);
    Region latest = has_own() ? start_sums() : Region();
    for (int s = 1; s <= nodes; ++s) {
      const Bounds whole = piece(index_ - s, own());
      const Region sums = slot(s, whole.size());
      const Bounds begun = s == 1 ? started(index_ - 1, whole) : whole;
      plan_.next_round();
      if (has_own()) {
        plan_.send(neighbour(1), latest);
        plan_.receive(neighbour(-1), sums[within(whole, begun)]);
      }
      hand_to_lanes(index_ - s);
      s == nodes ? finish_sums(sums, into) : add_node(sums, whole, begun);
      latest = sums;
    }
  }

  /// Step s sends node i-s's share on, and shows it to this node, but for the first `known` shares.
  void pass_around(int known) {
    for (int s = 0; s != input_.nodes.count(); ++s) {
      plan_.next_round();
      if (has_own() && s + 1 != input_.nodes.count()) {
        plan_.send(neighbour(1), out(piece(index_ - s, own())));
        plan_.receive(neighbour(-1), out(piece(index_ - s - 1, own())));
      }
      if (s < known) continue;
      if (has_own()) plan_.send_to_node(out(piece(index_ - s, own())));
      for (int lane = 0; lane != count(); ++lane) {
        if (lane != own()) plan_.receive(node_.first + lane, out(piece(index_ - s, lane)));
      }
    }
  }

 private:
  [[nodiscard]] int neighbour(int way) const { return rank_in(index_ + way); }

  /// Partial sums take turns in two slots: one is sent while the other is filled.
  [[nodiscard]] Region slot(int step, std::size_t count) const {
    return {Buffer::partial, step % 2 == 0 ? 0 : slot_length_, count};
  }

  /// Begins a round in which each lane gets every rank's part of node i's share.
  void hand_to_lanes(int i) {
    plan_.next_round();
    for (int lane = 0; lane != count(); ++lane) {
      if (lane != own()) plan_.send(node_.first + lane, in(piece(i, lane)));
    }
  }

  /// Adds `part` of `whole`, which was handed to this lane, from `ranks` to the latest fold.
  void add_ranks(Node ranks, Bounds whole, Bounds part) {
    for (int r = ranks.first; r != ranks.end; ++r) {
      plan_.add_operand(r == input_.rank ? in(part) : from(r, part.begin - whole.begin));
    }
  }

  /// What node i has started of its piece: not its last chunk, which no rank there comes after.
  [[nodiscard]] Bounds started(int i, Bounds piece) const {
    return overlap(piece, {0, input_.chunks.offset(input_.nodes[i].end - 1)});
  }

  Region start_sums() {
    const Bounds whole = own_piece();
    const Region sums = slot(0, started(index_, whole).size());
    for (int j = node_.first; j + 1 != node_.end; ++j) {
      const Bounds part = overlap(whole, input_.chunks[j]);
      if (part.size() == 0) continue;
      plan_.fold(sums[within(whole, part)], {});
      add_ranks({j + 1, node_.end}, whole, part);
    }
    return sums;
  }

  void add_node(Region sums, Bounds whole, Bounds begun) {
    if (const Region so_far = sums[within(whole, begun)]; so_far.count != 0) {
      plan_.fold(so_far, {so_far});
      add_ranks(node_, whole, begun);
    }
    if (const Bounds rest{begun.end, whole.end}; rest.size() != 0) {
      plan_.fold(sums[within(whole, rest)], {});
      add_ranks(node_, whole, rest);
    }
  }

  void finish_sums(Region returned, Region into) {
    const Bounds whole = own_piece();
    for (int j = node_.first; j != node_.end; ++j) {
      const Bounds part = overlap(whole, input_.chunks[j]);
      if (part.size() == 0) continue;
      plan_.fold(into[within(whole, part)], {returned[within(whole, part)]}, Sum::complete);
      add_ranks({node_.first, j + 1}, whole, part);
    }
  }

  Plan& plan_;
  const PlanInput& input_;
  Node node_;
  int index_;  // Of this node.
  std::size_t slot_length_;
};

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  LaneRing lanes(plan, input);
  lanes.add_around(out(lanes.own_piece()));
  lanes.pass_around(0);
}

void plan_reduce_scatter(Plan& plan, const PlanInput& input) {
  LaneRing lanes(plan, input);
  const Region sum = scratch(0, lanes.own_piece().size());
  lanes.add_around(sum);
  lanes.deliver_chunks(plan, sum);
}

void plan_all_gather(Plan& plan, const PlanInput& input) {
  const Bounds slice = input.slice_of(input.share_of(input.node_index()));
  const Node node = input.node();
  plan.next_round();
  for (int r = node.first; r != node.end; ++r) {
    const Bounds part = overlap(input.chunks[r], slice);
    if (part.size() == 0) continue;
    const Region own = in(within(input.chunks[r], part));
    if (r == input.rank) plan.send_to_node(own);
    plan.fold(out(part), {r == input.rank ? own : from(r)});
  }
  LaneRing(plan, input).pass_around(1);
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  LaneRing lanes(plan, input);
  const Region sum = scratch(0, lanes.own_piece().size());
  lanes.add_around(sum);
  plan.next_round();
  if (input.rank != input.root) {
    if (lanes.has_own()) plan.send(input.root, sum);
    return;
  }
  for (int i = 0; i != input.nodes.count(); ++i) {
    for (int lane = 0; lane != lanes.count(); ++lane) {
      const int r = input.nodes[i].first + lane;
      plan.fold(out(lanes.piece(i, lane)), {r == input.rank ? sum : from(r)});
    }
  }
}

}  // namespace

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, each_share, any_nodes};
const Planner reduce_scatter{plan_reduce_scatter, each_share, any_nodes};
const Planner all_gather{plan_all_gather, each_share, any_nodes};
const Planner reduce{plan_reduce, each_share, any_nodes};

}  // namespace uvcoll::detail::node_ring
