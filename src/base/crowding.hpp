#pragma once

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "base/cgroup.hpp"

namespace uvcoll::detail {

/// How well a host's processors go round among its ranks.
struct Crowding {
  static Crowding of(int world, std::size_t ranks_on_host) {
    if (world == 1) return {};
    const auto ranks = static_cast<double>(ranks_on_host);
    // Not this thread's affinity, which a launcher may have narrowed to one core of many.
    const auto online = static_cast<double>(std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L));
    const std::optional<double> quota = cpu_quota();
    const double cores = std::clamp(quota.value_or(online), 1.0, online);
    return {static_cast<int>(std::ceil(ranks / cores)), quota && ranks > *quota};
  }

  int ranks_per_core = 1;
  bool over_quota = false;  // The cgroup's quota is too small for all to run all the time.
};

}  // namespace uvcoll::detail
