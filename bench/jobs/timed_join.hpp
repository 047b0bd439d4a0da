#pragma once

#include <stdexcept>

#include "board.hpp"
#include "report.hpp"

namespace jobs {

/// Reports when this rank was ready, when `join` returned, and when `sum_ones` did. Every library
/// starts alike: all its processes are running and loaded, and none has called it yet.
template <class Join, class SumOnes>
void time_join(Board& board, const Join& join, const SumOnes& sum_ones) {
  const double ready = now_seconds();
  board.barrier();
  join();
  const double joined = now_seconds();
  if (sum_ones() != board.world()) throw std::runtime_error("wrong result");
  const double summed = now_seconds();
  board.barrier();  // Or printing and leaving would take time from a slower rank.
  report(ready, joined, summed);
}

}  // namespace jobs
