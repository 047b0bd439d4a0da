#pragma once

#include <algorithm>
#include <cstddef>

#include "collectives/plan.hpp"
#include "collectives/plan_input.hpp"

namespace uvcoll::detail {

/// The first few ranks of each node share the work between nodes. Each has a lane, which is a part
/// of the data, and talks to the ranks of that lane alone.
class Lanes {
 public:
  /// There is a lane for each grain of `work`, but no more than the smallest node has ranks.
  Lanes(const PlanInput& input, std::size_t work)
      : input_(input),
        count_(static_cast<int>(
            std::clamp<std::size_t>(std::min(input.slice, work) / input.grain, 1,
                                    static_cast<std::size_t>(input.nodes.smallest())))),
        own_(input.rank - input.node().first) {}

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int own() const { return own_; }
  [[nodiscard]] bool has_own() const { return own_ < count_; }
  /// Who has this rank's lane in node i (mod their number).
  [[nodiscard]] int rank_in(int i) const { return input_.nodes[i].first + own_; }

  /// What `lane` takes of `whole`; nothing, for a rank with no lane.
  [[nodiscard]] Bounds part_of(Bounds whole, int lane) const {
    if (lane >= count_) return {};
    const Bounds part = Chunks(whole.size(), count_)[lane];
    return {whole.begin + part.begin, whole.begin + part.end};
  }

  /// What `lane` takes of node i's share in this stage.
  [[nodiscard]] Bounds piece(int i, int lane) const {
    return part_of(input_.slice_of(input_.share_of(i)), lane);
  }
  [[nodiscard]] Bounds own_piece() const { return piece(input_.node_index(), own_); }

  /// One more round, in which each rank gets its chunk from the lanes' `sum` of their `own_piece`.
  void deliver_chunks(Plan& plan, Region sum) const {
    const Node node = input_.node();
    plan.next_round();
    for (int r = node.first; r != node.end; ++r) {
      const Bounds part = overlap(own_piece(), input_.chunks[r]);
      if (r != input_.rank && part.size() != 0) plan.send(r, sum[within(own_piece(), part)]);
    }
    const Bounds chunk = input_.chunks[input_.rank];
    for (int lane = 0; lane != count_; ++lane) {
      const Bounds part = overlap(piece(input_.node_index(), lane), chunk);
      if (part.size() == 0) continue;
      plan.fold(out(within(chunk, part)),
                {lane == own_ ? sum[within(own_piece(), part)] : from(node.first + lane)});
    }
  }

 private:
  const PlanInput& input_;
  int count_;
  int own_;
};

}  // namespace uvcoll::detail
