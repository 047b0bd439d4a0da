#pragma once

// Times a trial. Every rank calls these together, and all get the same figures.

#include <chrono>
#include <cstddef>
#include <optional>
#include <uvcoll/comm.hpp>

#include "cli/collective.hpp"

namespace uvcoll::cli {

struct Repeats {
  int warmup = 5;
  int timed = 20;
};

/// Each time is the slowest rank's.
struct Timing {
  double mean_us = 0;
  double median_us = 0;
  double p99_us = 0;
  /// Wrong elements over all ranks, or nothing if the call has no result.
  std::optional<std::size_t> wrong;
};

/// Each time is the slowest rank's median.
struct Overlap {
  double alone_us = 0;
  double post_us = 0;
  double get_us = 0;
  /// Post and get together.
  double exposed_us = 0;
  std::optional<std::size_t> wrong;

  [[nodiscard]] double exposed_percent() const { return 100 * exposed_us / alone_us; }
};

inline constexpr std::chrono::milliseconds overlap_sleep{50};

Timing measure(Comm& comm, const Trial& trial, Repeats repeats);

/// Times the call alone, and then its two halves with `overlap_sleep` between them.
Overlap measure_overlap(Comm& comm, const Trial& trial, Repeats repeats);

}  // namespace uvcoll::cli
