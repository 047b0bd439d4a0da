#pragma once

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include "base/cgroup.hpp"

namespace uvcoll::detail {

/// What this process may run on. Finding out is a quarter of the work of starting a rank.
struct Processors {
  static Processors look_up() {
    // Not this thread's affinity, which a launcher may have narrowed to one core of many.
    return {static_cast<double>(std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L)), cpu_quota()};
  }

  double online = 1;
  std::optional<double> quota;
};

/// How well a host's processors go round among its ranks.
struct Crowding {
  static Crowding of(const Processors& processors, std::size_t ranks_on_host) {
    const auto [online, quota] = processors;
    const auto ranks = static_cast<double>(ranks_on_host);
    const double cores = std::clamp(quota.value_or(online), 1.0, online);
    return {static_cast<int>(std::ceil(ranks / cores)), quota && ranks > *quota};
  }

  int ranks_per_core = 1;
  bool over_quota = false;  // The cgroup's quota is too small for all to run all the time.
};

}  // namespace uvcoll::detail
