#pragma once

// Runs a job of production engines in one thread, over fake links and a fake clock. A seed decides
// everything: the calls, the fault, and who moves when.

#include <cstdint>
#include <optional>
#include <string>

#include "engine/failure.hpp"
#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

struct Report {
  std::string first_problem;  // Empty if the run ended in exact results or in the right error.
  std::optional<detail::Failure::Type> failure;
  int world;
};

Report simulate(std::uint64_t seed, Repertoire repertoire);

}  // namespace uvcoll::simulator
