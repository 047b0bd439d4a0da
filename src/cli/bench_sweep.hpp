#pragma once

// The body of `uvcoll bench`.

#include <cstddef>
#include <optional>
#include <uvcoll/options.hpp>
#include <vector>

#include "cli/measure.hpp"
#include "cli/output.hpp"

namespace uvcoll::cli {

struct Sweep {
  /// One row each, whatever their `in_place`.
  std::vector<benchmark::Case> cases;
  Method method;
  /// Takes the place of the method's. If empty, each row chooses by its size.
  std::optional<int> iterations;
  bool overlap = false;
  bool bind = true;
  Format format = Format::table;
  Options options;
};

struct SweepResult {
  std::size_t wrong = 0;
  /// The `errno` with which rank 0's output failed, which ends the sweep on every rank.
  int output_error = 0;
};

/// Runs on every rank; rank 0 prints.
SweepResult run_sweep(Comm& comm, const Sweep& sweep);

// Its report as a table. As in nccl-tests, every line but a row starts with "#".

std::string table_head(const Json& report, bool overlap);
std::string table_last_row(const Json& report);
std::string table_foot(const Json& report);

}  // namespace uvcoll::cli
