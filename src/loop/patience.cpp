#include "loop/patience.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <fstream>
#include <string>
#include <utility>

namespace uvcoll::detail {

namespace {

/// Yields that take longer than this in all are going to threads with real work to do.
constexpr std::chrono::milliseconds longest_yielding{2};
constexpr long yields_per_sample = 32;

/// The cores' worth of time that a quota allows, or 0 where there is none.
double cores_allowed(const std::string& quota_file, const std::string& period_file = "") {
  double quota = 0;
  double period = 0;
  std::ifstream(quota_file) >> quota >> period;
  if (!period_file.empty()) std::ifstream(period_file) >> period;
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

bool exceeds_cpu_quota(int ranks) {
  const auto exceeds = [ranks](double cores) { return cores != 0 && ranks > cores; };
  const std::string root = "/sys/fs/cgroup";
  if (exceeds(cores_allowed(root + "/cpu/cpu.cfs_quota_us", root + "/cpu/cpu.cfs_period_us"))) {
    return true;
  }
  std::string line;
  for (std::ifstream groups("/proc/self/cgroup"); std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); !path.empty(); path.erase(path.rfind('/'))) {
      if (exceeds(cores_allowed(root + path + "/cpu.max"))) return true;
    }
  }
  return exceeds(cores_allowed(root + "/cpu.max"));
}

bool Patience::yield() noexcept {
  // Most waits on a shared core are over after a yield or two, so those need no clock.
  constexpr int unclocked_yields = 2;
  if (++yields_ == unclocked_yields) first_yield_ = Clock::now();
  if (yields_ > unclocked_yields &&
      (yields_ > most_yields_ || Clock::now() - first_yield_ > longest_yielding)) {
    return false;
  }
  ::sched_yield();

  // Counting cores would be fooled by pinning. Whether yields really switch threads is not.
  static thread_local constinit long yields = 0;
  static thread_local constinit long switches = 0;
  if (++yields % yields_per_sample == 0) {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    const long now = usage.ru_nivcsw;  // NOLINT(*-union-access)
    shares_core = now - std::exchange(switches, now) >= yields_per_sample / 4;
  }
  return true;
}

}  // namespace uvcoll::detail
