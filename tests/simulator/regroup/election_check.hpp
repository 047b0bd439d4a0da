#pragma once

#include "simulator/regroup/voter.hpp"

namespace uvcoll::simulator::regroup {

/// What must hold whatever goes wrong. Call it as soon as `voter` has an outcome.
void check_safety(World& world, const Election& election, const Voter& voter);
/// That those got a group who were owed one, and soon enough. Call it when the life is over.
void check_liveness(World& world, const Election& election);

}  // namespace uvcoll::simulator::regroup
