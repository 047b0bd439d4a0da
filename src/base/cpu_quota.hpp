#pragma once

#include "base/cgroup.hpp"

namespace uvcoll::detail {

/// Whether the cgroup's CPU quota is too small for this many threads to run all the time.
inline bool exceeds_cpu_quota(int threads) { return threads > cpu_quota().value_or(threads); }

}  // namespace uvcoll::detail
