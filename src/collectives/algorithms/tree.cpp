// A binary tree from the root. Slices follow each other through it, so all levels work at once.
//
//   broadcast    floor(lg h) steps     n sent to each child, and to the others of the node
//   reduce       floor(lg p) steps     n sent to the parent
//   all-reduce   2 floor(lg p) steps   n sent to the parent and to each child

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::tree {
namespace {

/// Nodes are numbered as a heap, counting rightwards from the root's. The root stands for its
/// node, and the leader for any other.
class Place {
 public:
  Place(const PlanInput& input, int fan_out)
      : input_(input),
        fan_out_(fan_out),
        top_(input.nodes.index_of(input.root)),
        index_(input.nodes.wrap(input.node_index() - top_)) {}

  [[nodiscard]] bool is_root() const { return index_ == 0; }
  [[nodiscard]] bool is_leaf() const { return first_child() >= input_.nodes.count(); }
  [[nodiscard]] int rank() const { return rank_at(index_); }
  [[nodiscard]] int parent() const { return rank_at((index_ - 1) / fan_out_); }

  template <class Visit>
  void for_children(Visit visit) const {
    const int end = std::min(first_child() + fan_out_, input_.nodes.count());
    for (int child = first_child(); child < end; ++child) visit(rank_at(child));
  }

 private:
  [[nodiscard]] int first_child() const { return (fan_out_ * index_) + 1; }
  [[nodiscard]] int rank_at(int index) const {
    return index == 0 ? input_.root : input_.nodes[top_ + index].first;
  }

  const PlanInput& input_;
  int fan_out_;
  int top_;
  int index_;
};

void plan_reduce(Plan& plan, const PlanInput& input) {
  const Place place(input, 2);
  const Bounds window = input.window();
  Region subtree = in(window);
  if (!place.is_leaf()) {
    subtree = place.is_root() ? out(window) : scratch(0, window.size());
    plan.next_round();
    plan.fold(subtree, {in(window)}, complete_if(place.is_root()));
    place.for_children([&](int child) { plan.add_operand(from(child)); });
  }
  if (!place.is_root()) {
    plan.next_round();
    plan.send(place.parent(), subtree);
  }
}

void plan_broadcast(Plan& plan, const PlanInput& input) { pass_down(plan, input, 2); }

/// Every slice goes up before the first comes down; else each would wait for its own round trip.
void plan_all_reduce(Plan& plan, const PlanInput& input) {
  const std::size_t turning_stage = input.slices_in(input.chunks.total()) - 1;
  if (input.stage <= turning_stage) plan_reduce(plan, input);
  if (input.stage >= turning_stage) {
    PlanInput descending = input;
    descending.stage -= turning_stage;
    plan_broadcast(plan, descending);
  }
}

}  // namespace

void pass_down(Plan& plan, const PlanInput& input, int fan_out) {
  const Place place(input, fan_out);
  const Region window = out(input.window());
  const bool relays = input.rank == place.rank();
  if (!place.is_root()) {
    plan.next_round();
    if (relays) plan.receive(place.parent(), window);
  }
  if (place.is_leaf() && input.node().size() == 1) return;
  plan.next_round();
  if (relays) {
    place.for_children([&](int child) { plan.send(child, window); });
    plan.send_to_node(window);
  } else {
    plan.receive(place.rank(), window);
  }
}

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, array_twice};
const Planner broadcast{plan_broadcast, array, any_nodes};
const Planner reduce{plan_reduce, array};

}  // namespace uvcoll::detail::tree
