#include "base/cgroup.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
#include "base/read_file.hpp"

namespace uvcoll::detail {
namespace {

bool lists(std::string_view commas, std::string_view name) {
  const std::vector<std::string_view> names = fields_of(commas, ",");
  return std::ranges::find(names, name) != names.end();
}

/// A path of mountinfo, where a blank is "\040". The root comes back empty, so that paths join.
std::string mount_path(std::string_view text) {
  std::string path;
  while (!text.empty()) {
    const auto code = text[0] == '\\' ? number_in<int>(text.substr(1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : text[0];
    text.remove_prefix(std::min<std::size_t>(code ? 4 : 1, text.size()));
  }
  return path == "/" ? "" : path;
}

/// This process's place in the hierarchy that has `controller`. That of v2 lists none.
std::string own_cgroup(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : fields_of(memberships, "\n")) {
    const std::vector<std::string_view> fields = fields_of(line, ":");
    if (fields.size() < 3 || !lists(fields[1], controller)) continue;
    return fields[2] == "/" ? "" : std::string(fields[2].begin(), line.end());
  }
  return "";
}

/// The directories of this process's cgroups, and of all above them that can be seen.
std::vector<std::string> cgroup_levels(const std::string& root, std::string_view controller) {
  const std::string memberships = read_file(root + "/proc/self/cgroup");
  const std::string mounts = read_file(root + "/proc/self/mountinfo");
  std::vector<std::string> levels;
  for (const std::string_view line : fields_of(mounts, "\n")) {
    // ID PARENT DEVICE TOP MOUNT_POINT ... - TYPE SOURCE OPTIONS
    const std::size_t dash = line.find(" - cgroup");
    const std::vector<std::string_view> words = fields_of(line, " ");
    if (dash == std::string_view::npos || words.size() < 5) continue;
    const bool unified = line.substr(dash).starts_with(" - cgroup2 ");
    if (!unified && !lists(words.back(), controller)) continue;

    // A container's mount shows only a part of the hierarchy, which may not even hold our path.
    const std::string top = mount_path(words[3]);
    const std::string own = own_cgroup(memberships, unified ? "" : controller);
    std::string below = own.starts_with(top + '/') ? own.substr(top.size()) : "";
    if (below.starts_with("/..")) below.clear();
    const std::string mount_point = root + mount_path(words[4]);
    for (; !below.empty(); below.erase(below.rfind('/'))) levels.push_back(mount_point + below);
    levels.push_back(mount_point);
  }
  return levels;
}

/// The cores' worth of time that "QUOTA PERIOD" allows. No quota is "max" or -1.
std::optional<double> cores_allowed(const std::string& limit) {
  const std::vector<std::string_view> words = words_of(limit);
  if (words.size() != 2) return std::nullopt;
  const std::int64_t quota = number_in<std::int64_t>(words[0]).value_or(0);
  const std::int64_t period = number_in<std::int64_t>(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> least;
  for (const std::string& level : cgroup_levels(root, "cpu")) {
    std::string limit = read_file(level + "/cpu.max");
    if (limit.empty()) {
      limit = read_file(level + "/cpu.cfs_quota_us") + ' ';
      limit += read_file(level + "/cpu.cfs_period_us");
    }
    if (const auto cores = cores_allowed(limit)) least = std::min(*cores, least.value_or(*cores));
  }
  return least;
}

std::size_t memory_limit(const std::string& root) {
  const long pages = ::sysconf(_SC_PHYS_PAGES);
  std::size_t least = SIZE_MAX;
  if (pages > 0) least = static_cast<std::size_t>(pages * ::sysconf(_SC_PAGESIZE));
  for (const std::string& level : cgroup_levels(root, "memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      const std::string limit = read_file(level + file);
      least = std::min(least, number_in<std::size_t>(trimmed(limit)).value_or(least));
    }
  }
  return least;
}

}  // namespace uvcoll::detail
