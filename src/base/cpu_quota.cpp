#include "base/cpu_quota.hpp"

#include <cstdint>
#include <string>

#include "base/fields.hpp"
#include "base/read_file.hpp"

namespace uvcoll::detail {
namespace {

/// The cores' worth of time that "QUOTA PERIOD" allows, or 0 where there is no quota.
double cores_allowed(const std::string& limit) {
  const std::vector<std::string_view> words = words_of(limit);
  if (words.size() != 2) return 0;
  const std::int64_t quota = number_in<std::int64_t>(words[0]).value_or(0);
  const std::int64_t period = number_in<std::int64_t>(words[1]).value_or(0);
  return quota > 0 && period > 0 ? static_cast<double>(quota) / static_cast<double>(period) : 0;
}

}  // namespace

bool exceeds_cpu_quota(int threads) {
  const auto exceeds = [threads](const std::string& limit) {
    const double cores = cores_allowed(limit);
    return cores != 0 && threads > cores;
  };
  const std::string root = "/sys/fs/cgroup";
  if (exceeds(read_file(root + "/cpu/cpu.cfs_quota_us") + ' ' +
              read_file(root + "/cpu/cpu.cfs_period_us"))) {
    return true;
  }
  const std::string groups = read_file("/proc/self/cgroup");
  for (const std::string_view line : fields_of(groups, "\n")) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path(line.substr(3)); !path.empty(); path.erase(path.rfind('/'))) {
      if (exceeds(read_file(root + path + "/cpu.max"))) return true;
    }
  }
  return exceeds(read_file(root + "/cpu.max"));
}

}  // namespace uvcoll::detail
