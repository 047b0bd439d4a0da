#pragma once

#include <cstddef>
#include <uvcoll/detail/call.hpp>

#include "collectives/algorithms/planners.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

struct Selection {
  const Planner* planner;
  std::size_t slice;  // In elements.
};

/// Chooses how to run a collective over `count` elements. It depends on nothing that could differ
/// between ranks, such as the number of cores.
Selection select_planner(Kind kind, Element element, std::size_t count, int world, Tuning tuning);

}  // namespace uvcoll::detail
