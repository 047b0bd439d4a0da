#pragma once

// Every command's JSON, together so that one file compiles nlohmann-json.

#include <string>

#include "cli/bench_sweep.hpp"
#include "cli/deadlock_study.hpp"

namespace uvcoll::cli {

std::string to_json(const Sweep& sweep, const SweepReport& report);
std::string to_json(const DeadlockStudy& study);

}  // namespace uvcoll::cli
