#pragma once

#include <uvcoll/detail/call.hpp>

#include "collectives/criteria.hpp"

namespace uvcoll::detail {

/// For an all-reduce, a reduce-scatter or a reduce across many nodes: by the steps and bytes on a
/// node's link, which docs/algorithms.md states.
Choice cheapest_sum(Kind kind, const Criteria& criteria);

}  // namespace uvcoll::detail
