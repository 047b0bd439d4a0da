// For ranks that share memory. The first k ranks each add up a part of every rank's array, in
// either order, and the others fetch the sums. There are as many as the array has grains: one for a
// tiny array, so that the work grows with p and not with its square, and all for a large one.
//
//   all-reduce   2 steps   n sent; by a reducer n - n/k, and (p-1) n/k more
//   reduce       2 steps   n sent; by a reducer n - n/k, and n/k more to the root

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::reducers {
namespace {

/// This stage's window, cut between grains.
class Parts {
 public:
  explicit Parts(const PlanInput& input)
      : window_(input.window()),
        grain_(input.grain),
        count_(static_cast<int>(
            std::clamp<std::size_t>(grains(), 1, static_cast<std::size_t>(input.world)))),
        cut_(grains(), count_) {}

  [[nodiscard]] int count() const { return count_; }
  Bounds operator[](int reducer) const { return {offset(reducer), offset(reducer + 1)}; }

 private:
  [[nodiscard]] std::size_t grains() const { return window_.size() / grain_; }
  [[nodiscard]] std::size_t offset(int reducer) const {
    return reducer == count_ ? window_.end : window_.begin + (cut_.offset(reducer) * grain_);
  }

  Bounds window_;
  std::size_t grain_;
  int count_;
  Chunks cut_;
};

/// Visits the other reducers, from this rank's right, so that not all begin with the same.
template <class Visit>
void for_other_reducers(const PlanInput& input, const Parts& parts, Visit visit) {
  for (int k = 1; k <= parts.count(); ++k) {
    if (const int reducer = (input.rank + k) % parts.count(); reducer != input.rank) visit(reducer);
  }
}

void send_parts(Plan& plan, const PlanInput& input, const Parts& parts) {
  plan.next_round();
  for_other_reducers(input, parts, [&](int reducer) { plan.send(reducer, in(parts[reducer])); });
}

void fetch_sums(Plan& plan, const PlanInput& input, const Parts& parts) {
  for_other_reducers(input, parts,
                     [&](int reducer) { plan.receive(reducer, out(parts[reducer])); });
}

void plan_all_reduce(Plan& plan, const PlanInput& input) {
  const Parts parts(input);
  const bool reduces = input.rank < parts.count();
  send_parts(plan, input, parts);
  if (reduces) sum_from_all(plan, input, parts[input.rank], out(parts[input.rank]));
  plan.next_round();
  if (reduces) send_to_all(plan, input, out(parts[input.rank]));
  fetch_sums(plan, input, parts);
}

void plan_reduce(Plan& plan, const PlanInput& input) {
  const Parts parts(input);
  const bool reduces = input.rank < parts.count();
  const bool is_root = input.rank == input.root;
  const Bounds own = reduces ? parts[input.rank] : Bounds();
  const Region sum = is_root ? out(own) : scratch(0, own.size());
  send_parts(plan, input, parts);
  if (reduces) sum_from_all(plan, input, own, sum);
  plan.next_round();
  if (is_root) {
    fetch_sums(plan, input, parts);
  } else if (reduces) {
    plan.send(input.root, sum);
  }
}

}  // namespace

using enum Planner::Slices;
using enum Planner::Takes;
const Planner all_reduce{plan_all_reduce, array, one_node};
const Planner reduce{plan_reduce, array, one_node};

}  // namespace uvcoll::detail::reducers
