#pragma once

namespace uvcoll::detail {

/// Whether the cgroup's CPU quota is too small for this many threads to run all the time.
bool exceeds_cpu_quota(int threads);

}  // namespace uvcoll::detail
