#pragma once

// The body of `uvcoll bench`.

#include <cstddef>
#include <optional>
#include <uvcoll/comm.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "cli/collective.hpp"
#include "cli/measure.hpp"

namespace uvcoll::cli {

struct Sweep {
  Collective collective = Collective::all_reduce;
  /// One row each, whatever their `in_place`.
  std::vector<Trial> trials;
  int warmup = 5;
  /// Timed calls for each row, or nothing to choose by size.
  std::optional<int> iterations;
  bool overlap = false;
  bool bind = true;
  bool json = false;
  Options options;
};

struct Row {
  Trial trial;
  int iterations = 0;
  std::optional<Timing> out_of_place;
  std::optional<Timing> in_place;
  std::optional<Overlap> overlap;
};

struct SweepReport {
  int world = 0;
  int cores = 0;
  std::vector<Row> rows;
  std::size_t wrong = 0;
};

/// In GB/s, from the mean time, as nccl-tests defines them.
struct Bandwidth {
  double algorithm;
  double bus;
};

Bandwidth bandwidth_of(const Trial& trial, const Timing& timing, int world);

/// Runs on every rank; rank 0 prints. Returns the number of wrong elements in the whole job.
std::size_t run_sweep(Comm& comm, const Sweep& sweep);

}  // namespace uvcoll::cli
