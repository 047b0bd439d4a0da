#include "base/cpu_quota.hpp"

#include <fstream>
#include <string>

namespace uvcoll::detail {
namespace {

/// The cores' worth of time that a quota allows, or 0 where there is none.
double cores_allowed(const std::string& quota_file, const std::string& period_file = "") {
  double quota = 0;
  double period = 0;
  std::ifstream(quota_file) >> quota >> period;
  if (!period_file.empty()) std::ifstream(period_file) >> period;
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

bool exceeds_cpu_quota(int threads) {
  const auto exceeds = [threads](double cores) { return cores != 0 && threads > cores; };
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

}  // namespace uvcoll::detail
