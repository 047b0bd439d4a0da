#pragma once

#include <array>
#include <cstddef>
#include <uvcoll/detail/call.hpp>

#include "base/shared_memory.hpp"
#include "collectives/algorithms/planners.hpp"
#include "collectives/kernels/reduction.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

/// A call's planner, plan and reduction. They hold for any buffers, so like calls reuse them.
struct CachedPlan {
  /// Chooses and plans afresh, unless it holds the plan of a call like this one.
  void prepare(const Call& call, const PlanInput& wanted, Tuning tuning,
               const SharedMemory::Traits& host) {
    const bool alike = reusable && wanted.is_even() && call.element == element && call.op == op &&
                       wanted.chunks.total() == input.chunks.total() && wanted.root == input.root &&
                       wanted.in_place == input.in_place;
    if (!alike) replace(call, wanted, tuning, host);
    reduction.set_combiner(call.combiner);
  }

  /// Plans with a planner that is already chosen.
  void use(const Planner& chosen, const Call& call, const PlanInput& given);
  void plan_stage(std::size_t stage);

  const Planner* planner = nullptr;
  PlanInput input;
  Element element;
  Op op = Op::sum;
  std::size_t stages = 1;
  std::array<std::size_t, 4> widths{};  // Of an element, by `Buffer`.
  // Of `input.stage`.
  Plan plan;
  std::size_t scratch_bytes = 0;
  std::size_t partial_bytes = 0;
  Reduction reduction;
  bool reduces_in_place = false;
  bool writes_past_cache = false;
  bool reusable = false;
  bool is_payload = true;  // False for an exchange of lengths, which `bytes_sent` leaves out.

 private:
  void replace(const Call& call, PlanInput wanted, Tuning tuning, const SharedMemory::Traits& host);
};

}  // namespace uvcoll::detail
