#pragma once

// Each algorithm is a pure function from a `PlanInput` to a plan. Costs are for p ranks in h nodes
// of m ranks and an array of n elements, and all but `single_rank` need p > 1.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "collectives/plan.hpp"
#include "collectives/plan_input.hpp"

namespace uvcoll::detail {

struct Planner {
  /// What each stage takes a slice of.
  enum class Slices : std::uint8_t {
    nothing,      // One stage, for small arrays.
    each_chunk,   // `PlanInput::piece`
    each_share,   // `PlanInput::share_of`
    array,        // `PlanInput::window`
    array_twice,  // Two passes of windows, which share one stage.
  };

  /// On which nodes it keeps the rules of `Plan`. Otherwise each rank must count as a node.
  enum class Takes : std::uint8_t { no_nodes, one_node, any_nodes };

  void (*plan)(Plan&, const PlanInput&);
  Slices slices;
  Takes nodes = Takes::no_nodes;

  [[nodiscard]] bool takes(const Nodes& given) const noexcept {
    return nodes == Takes::any_nodes || (nodes == Takes::one_node && given.count() == 1);
  }

  [[nodiscard]] std::size_t stages(const PlanInput& input) const noexcept {
    switch (slices) {
      case Slices::nothing: break;
      case Slices::each_chunk:
        return input.slices_in(std::max(input.chunks.longest(), input.received.longest()));
      case Slices::each_share: return input.slices_in(input.longest_share());
      case Slices::array: return input.slices_in(input.chunks.total());
      case Slices::array_twice: return (2 * input.slices_in(input.chunks.total())) - 1;
    }
    return 1;
  }
};

namespace ring {
extern const Planner all_reduce, reduce_scatter, all_gather, broadcast, reduce;
extern const Planner exclusive_scan, exclusive_scan_rounding_once;
extern const Planner inclusive_scan, inclusive_scan_rounding_once;
}  // namespace ring

namespace node_ring {
extern const Planner all_reduce, reduce_scatter, all_gather, reduce;
}

namespace direct {
extern const Planner all_reduce, reduce_scatter, all_gather, broadcast, reduce;
extern const Planner exclusive_scan, inclusive_scan, gather, scatter, all_to_all, barrier,
    single_rank;

/// Sends each rank's `piece` to the root, which stores it in its place.
void gather_pieces(Plan& plan, const PlanInput& input, Region piece);
}  // namespace direct

namespace reducers {
extern const Planner all_reduce, reduce;
}

namespace gathered {
extern const Planner all_reduce, reduce;
}

namespace leaders {
extern const Planner gathering_all_reduce, gathering_reduce_scatter;
extern const Planner transposing_all_reduce, transposing_reduce_scatter, transposing_reduce;
}  // namespace leaders

namespace dissemination {
extern const Planner all_gather, barrier;

/// Leaves every chunk in each leader's scratch: its own first, and the others in ring order.
void all_gather_rotated(Plan& plan, const PlanInput& input, const Chunks& chunks);

/// The length of `count` chunks from `first` on, wrapping round.
std::size_t run_length(const Chunks& chunks, int parts, int first, int count);

/// Each leader has its node's part at the start of `all`, and ends with every node's there, in ring
/// order. `length_of(k)` is that of k parts from its own on.
template <class Length>
void exchange_among_leaders(Plan& plan, const PlanInput& input, Region all, Length length_of) {
  const Nodes& nodes = input.nodes;
  const int own = input.node_index();
  for (int held = 1; held < nodes.count(); held *= 2) {
    const int more = std::min(held, nodes.count() - held);
    plan.next_round();
    if (!input.leads()) continue;
    plan.send(nodes[own - held].first, all[{0, length_of(more)}]);
    plan.receive(nodes[own + held].first, all[{length_of(held), length_of(held + more)}]);
  }
}

/// Copies `rotated`, which begins with element `first`, into order.
void unrotate(Plan& plan, Region rotated, std::size_t first, Region into);
}  // namespace dissemination

namespace halving_doubling {
extern const Planner all_reduce, recursive_doubling;
}

namespace butterfly {
struct Planners {
  Planner all_reduce, unsplit_all_reduce, reduce_scatter, reduce;
};

/// The second keeps the sums of 16-bit floats in `float`.
extern const Planners plain, rounding_once;

/// What the busiest node does to add up so many elements, before any are spread again.
struct Traffic {
  std::size_t steps = 0;
  std::size_t partners = 0;
  std::size_t split = 0;  // Elements sent.
  std::size_t unsplit = 0;
};

Traffic traffic(const Nodes& nodes, std::size_t count);
}  // namespace butterfly

namespace tree {
extern const Planner all_reduce, broadcast, reduce;

/// A broadcast down a tree of nodes. With a `fan_out` of 1 that is a chain.
void pass_down(Plan& plan, const PlanInput& input, int fan_out);
}  // namespace tree

// What many planners do.

/// Visits the other ranks in ring order, from this rank's right.
template <class Visit>
void for_others(const PlanInput& input, Visit visit) {
  for (int k = 1; k != input.world; ++k) visit(input.wrap(input.rank + k));
}

inline void send_to_all(Plan& plan, const PlanInput& input, Region region) {
  const Node node = input.node();
  plan.send_to_node(region);
  for (int k = 0; k != input.world - node.size(); ++k) plan.send(input.wrap(node.end + k), region);
}

/// Adds up `part` of the array, of which every other rank sends just that.
inline void sum_from_all(Plan& plan, const PlanInput& input, Bounds part, Region into) {
  plan.fold_in_order(input.order, into, part.begin);
  for (int r = 0; r != input.world; ++r) plan.add_operand(r == input.rank ? in(part) : from(r));
}

/// One more round, in which the others of the node get their leader's `region`.
inline void pass_to_node(Plan& plan, const PlanInput& input, Region region) {
  if (input.node().size() == 1) return;
  plan.next_round();
  input.leads() ? plan.send_to_node(region) : plan.receive(input.node().first, region);
}

}  // namespace uvcoll::detail
