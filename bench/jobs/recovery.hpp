// What the ranks of bench/recovery do under every library. `sum_ones` is one all-reduce of 8 bytes.

#pragma once

#include <unistd.h>

#include <cstddef>

#include "report.hpp"

namespace jobs {

/// So that no rank outlives a benchmark that was itself killed.
inline void end_after(std::size_t seconds) { ::alarm(static_cast<unsigned>(seconds)); }

/// Reports the process to kill as this rank, and loops until `sum_ones` throws.
[[noreturn]] void loop_until_loss(int rank, const auto& sum_ones) {
  sum_ones();
  report(rank, ::getpid());
  while (true) sum_ones();
}

/// Reports how many ranks took part in the first all-reduce after the loss, and when it ended.
void report_recovery(const auto& sum_ones) {
  const auto world = sum_ones();
  const double finished = now_seconds();
  sum_ones();  // Nobody prints or exits on a core that a slower rank still needs.
  report(world, finished);
}

}  // namespace jobs
