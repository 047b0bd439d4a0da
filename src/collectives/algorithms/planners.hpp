#pragma once

// Each algorithm is a pure function from a `PlanInput` to a plan. Costs are for p ranks and an
// array of n elements, and all but `single_rank` need p > 1.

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
    array,        // `PlanInput::window`
    array_twice,  // Two passes of windows, which share one stage.
  };

  void (*plan)(Plan&, const PlanInput&);
  Slices slices;

  [[nodiscard]] std::size_t stages(const PlanInput& input) const noexcept {
    switch (slices) {
      case Slices::nothing: break;
      case Slices::each_chunk:
        return input.slices_in(std::max(input.chunks.longest(), input.received.longest()));
      case Slices::array: return input.slices_in(input.chunks.total());
      case Slices::array_twice: return (2 * input.slices_in(input.chunks.total())) - 1;
    }
    return 1;
  }
};

namespace ring {
extern const Planner all_reduce, reduce_scatter, all_gather, broadcast, reduce, exclusive_scan;
}

namespace direct {
extern const Planner all_reduce, reduce_scatter, all_gather, broadcast, reduce, exclusive_scan;
extern const Planner gather, scatter, all_to_all, barrier, single_rank;
}  // namespace direct

/// For small arrays: fetch every rank's whole array, then reduce locally in ring order.
namespace gathered {
extern const Planner all_reduce, log_step_all_reduce, reduce;
}

namespace dissemination {
extern const Planner all_gather, barrier;

/// Leaves every chunk in scratch, this rank's first and the others in ring order after it.
void all_gather_rotated(Plan& plan, const PlanInput& input, const Chunks& chunks);
}  // namespace dissemination

namespace halving_doubling {
extern const Planner all_reduce, recursive_doubling;
}

namespace tree {
extern const Planner all_reduce, broadcast, reduce;
}

namespace direct {
/// Sends each rank's `piece` to the root, which stores it in its place.
void gather_pieces(Plan& plan, const PlanInput& input, Region piece);
}  // namespace direct

}  // namespace uvcoll::detail
