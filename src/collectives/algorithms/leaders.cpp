// Sums in either order and in log steps, for small and middle sizes. The operands themselves
// travel, between the nodes' leaders.
//
//   gathering     ceil(lg h) steps     (h-1) m n sent           each leader adds up all
//   transposing   2 ceil(lg h) steps   about m n lg h / 2 + n   each leader adds up a part
//
// Where nodes have several ranks, a step before gathers theirs and a step after tells them.

#include <bit>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::leaders {
namespace {

/// Gives each rank what it wants of the window's `sum`, which its leader has.
template <Kind kind>
void deliver(Plan& plan, const PlanInput& input, Region sum) {
  const Bounds window = input.window();
  const Node node = input.node();
  const auto wanted_by = [&](int rank) {
    return kind == Kind::reduce_scatter ? overlap(window, input.chunks[rank]) : window;
  };
  const auto wants = [&](int rank) {
    return kind == Kind::reduce ? rank == input.root
                                : kind == Kind::all_reduce || wanted_by(rank).size() != 0;
  };
  plan.next_round();
  if (input.leads() && kind == Kind::all_reduce) plan.send_to_node(sum);
  for (int r = node.first + 1; input.leads() && kind != Kind::all_reduce && r != node.end; ++r) {
    if (wants(r)) plan.send(r, sum[within(window, wanted_by(r))]);
  }
  if (!wants(input.rank)) return;
  const Bounds own = wanted_by(input.rank);
  plan.fold(out(kind == Kind::reduce_scatter ? within(input.chunks[input.rank], own) : own),
            {input.leads() ? sum[within(window, own)] : from(node.first)});
}

template <Kind kind>
void plan_gathering(Plan& plan, const PlanInput& input) {
  const std::size_t n = input.chunks.total();
  const auto row = [&](int k) { return scratch(static_cast<std::size_t>(k) * n, n); };
  const Region sum = row(input.world);
  dissemination::all_gather_rotated(plan, input, Chunks(sum.begin, input.world));
  plan.next_round();
  if (input.leads()) {
    plan.fold_in_order(input.order, sum, 0);
    for (int r = 0; r != input.world; ++r) plan.add_operand(row(input.wrap(r - input.rank)));
  }
  deliver<kind>(plan, input, sum);
}

/// Brings every rank's elements of a part of the window to the leader who adds them up.
///
/// A leader holds a row for each rank that it has heard of: that rank's elements of its own part
/// and of the next few. In each step it sends the further half of every row on, and gets the
/// rows of as many nodes again, so the distance halves and the rows double.
class Transposition {
 public:
  Transposition(Plan& plan, const PlanInput& input)
      : plan_(plan),
        input_(input),
        window_(input.window()),
        nodes_(input.nodes.count()),
        own_(input.node_index()),
        parts_(window_.size(), nodes_),
        rows_(static_cast<std::size_t>(nodes_)) {}

  /// Returns where a leader has the window's sum.
  Region run() {
    gather_node();
    const auto furthest = static_cast<int>(std::bit_floor(static_cast<unsigned>(nodes_ - 1)));
    const Region outgoing = allocate(room_to_send(furthest));
    for (int distance = furthest; distance >= 1; distance /= 2) step(distance, outgoing);

    const Region rotated = allocate(window_.size());
    const Region sum = allocate(window_.size());
    plan_.next_round();
    if (input_.leads()) add_own_part(rotated[{0, length(1)}]);
    dissemination::exchange_among_leaders(plan_, input_, rotated, [&](int k) { return length(k); });
    plan_.next_round();
    if (input_.leads()) dissemination::unrotate(plan_, rotated, parts_.offset(own_), sum);
    return sum;
  }

 private:
  /// Of `count` parts, from this node's on.
  [[nodiscard]] std::size_t length(int count) const {
    return dissemination::run_length(parts_, nodes_, own_, count);
  }

  Region allocate(std::size_t count) {
    used_ += count;
    return scratch(used_ - count, count);
  }

  /// The row of the k-th rank of the node that is `back` nodes to the left.
  [[nodiscard]] Region row(int back, int k) const {
    const Region first = rows_[static_cast<std::size_t>(back)];
    return scratch(first.begin + (static_cast<std::size_t>(k) * first.count), first.count);
  }

  void add_rows(int back, std::size_t row_length) {
    rows_[static_cast<std::size_t>(back)] = scratch(used_, row_length);
    allocate(static_cast<std::size_t>(input_.nodes[own_ - back].size()) * row_length);
  }

  /// Visits the nodes of whose rows a part goes on by `distance`, with the number of parts.
  template <class Visit>
  void for_sources(int distance, Visit visit) const {
    for (int back = 0; back + distance < nodes_; back += 2 * distance) {
      visit(back, std::min(distance, nodes_ - back - distance));
    }
  }

  [[nodiscard]] std::size_t room_to_send(int furthest) const {
    std::size_t most = 0;
    for (int distance = furthest; distance >= 1; distance /= 2) {
      std::size_t sent = 0;
      for_sources(distance, [&](int back, int parts) {
        sent += static_cast<std::size_t>(input_.nodes[own_ - back].size()) *
                (length(distance + parts) - length(distance));
      });
      most = std::max(most, sent);
    }
    return most;
  }

  /// These rows are whole windows, and so do not begin with this node's part.
  void gather_node() {
    const Node node = input_.node();
    add_rows(0, window_.size());
    plan_.next_round();
    if (!input_.leads()) plan_.send(node.first, in(window_));
    for (int k = 0; input_.leads() && k != node.size(); ++k) {
      plan_.fold(row(0, k), {k == 0 ? in(window_) : from(node.first + k)});
    }
  }

  void step(int distance, Region outgoing) {
    plan_.next_round();
    const std::size_t sent = input_.leads() ? pack(distance, outgoing) : 0;
    plan_.next_round();
    if (!input_.leads()) return;
    const std::size_t begin = used_;
    for_sources(distance, [&](int back, int parts) { add_rows(back + distance, length(parts)); });
    plan_.send(input_.nodes[own_ + distance].first, outgoing[{0, sent}]);
    plan_.receive(input_.nodes[own_ - distance].first, scratch(begin, used_ - begin));
  }

  /// Returns how much it has put in `outgoing`.
  std::size_t pack(int distance, Region outgoing) {
    std::size_t packed = 0;
    const auto append = [&](Region run) {
      if (run.count != 0) plan_.copy(run, outgoing[{packed, packed + run.count}]);
      packed += run.count;
    };
    for_sources(distance, [&](int back, int parts) {
      const std::size_t shift = back == 0 ? parts_.offset(own_) : 0;
      const Bounds wanted{shift + length(distance), shift + length(distance + parts)};
      const Bounds second_lap{window_.size(), 2 * window_.size()};
      for (int k = 0; k != input_.nodes[own_ - back].size(); ++k) {
        append(row(back, k)[overlap({0, window_.size()}, wanted)]);
        append(row(back, k)[within(second_lap, overlap(second_lap, wanted))]);
      }
    });
    return packed;
  }

  void add_own_part(Region into) {
    plan_.fold_in_order(input_.order, into, window_.begin + parts_.offset(own_));
    for (int i = 0; i != nodes_; ++i) {
      const Bounds part = i == own_ ? parts_[own_] : Bounds{0, into.count};
      for (int k = 0; k != input_.nodes[i].size(); ++k) {
        plan_.add_operand(row(input_.nodes.wrap(own_ - i), k)[part]);
      }
    }
  }

  Plan& plan_;
  const PlanInput& input_;
  Bounds window_;
  int nodes_;
  int own_;
  Chunks parts_;
  std::vector<Region> rows_;  // Each node's first, by how far to the left it is.
  std::size_t used_ = 0;      // Of scratch.
};

template <Kind kind>
void plan_transposing(Plan& plan, const PlanInput& input) {
  deliver<kind>(plan, input, Transposition(plan, input).run());
}

}  // namespace

using enum Planner::Slices;
using enum Planner::Takes;
const Planner gathering_all_reduce{plan_gathering<Kind::all_reduce>, nothing, any_nodes};
const Planner gathering_reduce_scatter{plan_gathering<Kind::reduce_scatter>, nothing, any_nodes};
const Planner transposing_all_reduce{plan_transposing<Kind::all_reduce>, array, any_nodes};
const Planner transposing_reduce_scatter{plan_transposing<Kind::reduce_scatter>, array, any_nodes};
const Planner transposing_reduce{plan_transposing<Kind::reduce>, array, any_nodes};

}  // namespace uvcoll::detail::leaders
