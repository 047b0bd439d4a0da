// A binary tree from the root. Slices follow each other through it, so all levels work at once.
//
//   broadcast    floor(lg p) steps     n sent to each child
//   reduce       floor(lg p) steps     n sent to the parent
//   all-reduce   2 floor(lg p) steps   n sent to the parent and to each child

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::tree {
namespace {

/// Ranks are numbered as a binary heap, counting rightwards from the root.
class Node {
 public:
  explicit Node(const PlanInput& input)
      : input_(input), index_(input.wrap(input.rank - input.root)) {}

  [[nodiscard]] bool is_root() const { return index_ == 0; }
  [[nodiscard]] bool is_leaf() const { return (2 * index_) + 1 >= input_.world; }
  [[nodiscard]] int parent() const { return rank_at((index_ - 1) / 2); }

  template <class Visit>
  void for_children(Visit visit) const {
    const int end = std::min((2 * index_) + 3, input_.world);
    for (int child = (2 * index_) + 1; child < end; ++child) visit(rank_at(child));
  }

 private:
  [[nodiscard]] int rank_at(int index) const { return input_.wrap(input_.root + index); }

  const PlanInput& input_;
  int index_;
};

void plan_reduce(Plan& plan, const PlanInput& input) {
  const Node node(input);
  const Bounds window = input.window();
  Region subtree = in(window);
  if (!node.is_leaf()) {
    subtree = node.is_root() ? out(window) : scratch(0, window.size());
    plan.next_round();
    plan.fold(subtree, {in(window)}, complete_if(node.is_root()));
    node.for_children([&](int child) { plan.add_operand(from(child)); });
  }
  if (!node.is_root()) {
    plan.next_round();
    plan.send(node.parent(), subtree);
  }
}

void plan_broadcast(Plan& plan, const PlanInput& input) {
  const Node node(input);
  if (!node.is_root()) {
    plan.next_round();
    plan.receive(node.parent(), out(input.window()));
  }
  if (!node.is_leaf()) {
    plan.next_round();
    node.for_children([&](int child) { plan.send(child, out(input.window())); });
  }
}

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

using enum Planner::Slices;
const Planner all_reduce{plan_all_reduce, array_twice};
const Planner broadcast{plan_broadcast, array};
const Planner reduce{plan_reduce, array};

}  // namespace uvcoll::detail::tree
