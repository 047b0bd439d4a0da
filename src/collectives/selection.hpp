#pragma once

#include <cstddef>
#include <uvcoll/detail/call.hpp>

#include "base/shared_memory.hpp"
#include "collectives/algorithms/planners.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

constexpr bool keeps_pairwise_order(Algorithm algorithm) noexcept {
  return algorithm != Algorithm::ring && algorithm != Algorithm::tree;
}

/// Chooses how to run a collective, and sets the slice, grain and nodes of its `input`. It depends
/// on nothing that could differ between ranks: `host` counts only if all are in one node.
const Planner& select_planner(Kind kind, Element element, Tuning tuning, PlanInput& input,
                              SharedMemory::Traits host = {});

}  // namespace uvcoll::detail
