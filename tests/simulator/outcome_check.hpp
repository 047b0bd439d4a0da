#pragma once

#include <deque>
#include <optional>
#include <string>

#include "simulator/rank.hpp"

namespace uvcoll::simulator {

/// What is wrong with the way that a run has ended, or nothing. `cause` is the supervisor's.
std::string find_wrong_ending(const SimulationState& state, const std::deque<Rank>& ranks,
                              const std::optional<Failure>& cause);

}  // namespace uvcoll::simulator
