#pragma once

// The table of `uvcoll bench`. As in nccl-tests, every line but a row starts with "#".

#include <string>

#include "cli/bench_sweep.hpp"

namespace uvcoll::cli {

std::string table_head(const Sweep& sweep, const SweepReport& report);
std::string table_row(const Row& row, int world);
std::string table_foot(const SweepReport& report);

}  // namespace uvcoll::cli
