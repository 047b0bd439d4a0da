#pragma once

// Times a case on the ranks of a `Comm`. All call these together, and all get the same figures.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <uvcoll/comm.hpp>

#include "cli/benchmark/collectives.hpp"

namespace uvcoll::cli {

/// Whose time is reported, numbered as in nccl-tests.
enum class Average : std::uint8_t { rank0, mean, min, max };

struct Method {
  int warmup = 5;
  int iterations = 20;
  /// Calls in flight together in each iteration. Times are for one of them.
  int aggregated = 1;
  /// Iterations to check: the last timed one, and then untimed ones.
  int checks = 1;
  Average average = Average::max;
  /// Whether the buffers come from `Comm::memory`.
  bool shared_memory = false;
};

struct Timing {
  double mean_us = 0;
  double median_us = 0;
  double p99_us = 0;
  /// With overlap, the medians of the two halves of a call.
  double post_us = 0;
  double get_us = 0;
  /// Wrong elements over all ranks, or nothing if none was checked.
  std::optional<std::size_t> wrong;
};

/// With `overlap`, it sleeps between post and get, and leaves the sleep out of the times.
Timing measure(Comm& comm, const benchmark::Case& what, const Method& method, bool overlap = false);

/// Refuses arrays that the host cannot hold, before the kernel kills something to make room.
void require_memory(std::string_view flag, std::size_t array_bytes, int ranks, int aggregated = 1);

}  // namespace uvcoll::cli
