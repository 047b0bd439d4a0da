#include "collectives/cached_plan.hpp"

#include "base/cache.hpp"
#include "collectives/selection.hpp"

namespace uvcoll::detail {

void CachedPlan::replace(const Call& call, PlanInput wanted, Tuning tuning,
                         const SharedMemory::Traits& host) {
  if (is_exact(call.element.type, call.op)) tuning.order = Order::ring;  // Any will do.
  const Planner& chosen = select_planner(call.kind, call.element, tuning, wanted, host);
  use(chosen, call, wanted);
}

void CachedPlan::use(const Planner& chosen, const Call& call, const PlanInput& given) {
  reusable = false;
  planner = &chosen;
  input = given;
  element = call.element;
  const std::size_t width = element.bytes;
  // The caller's own function rounds as it likes.
  const bool widens = is_16_bit_float(element.type) && call.combiner == nullptr;
  widths = {width, width, width, widens ? sizeof(float) : width};
  op = call.op;
  reduces_in_place = input.in_place && reduces(call.kind);
  // A sum in place writes what it has just read.
  writes_past_cache = input.received.total() * width >= uncached_bytes && !reduces_in_place;
  stages = chosen.stages(input);
  plan_stage(0);
  const int ranks = call.kind == Kind::inclusive_scan ? input.rank + 1 : input.world;
  if (reduces(call.kind)) reduction = Reduction(element, op, ranks, call.combiner);
  reusable = input.is_even();  // Uneven chunks point into their request.
}

void CachedPlan::plan_stage(std::size_t stage) {
  input.stage = stage;
  plan.clear(input.node());
  planner->plan(plan, input);
  plan.finish();
  scratch_bytes = plan.count_of(Buffer::scratch) * element.bytes;
  partial_bytes = plan.count_of(Buffer::partial) * widths.back();
}

}  // namespace uvcoll::detail
