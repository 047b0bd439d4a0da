#pragma once

// The limits that cgroups set on this process: the tightest at any level, of v1 and of v2. For
// tests, `root` is a directory that stands for "/".

#include <cstddef>
#include <optional>
#include <string>

namespace uvcoll::detail {

/// How many cores' worth of time it may use, if there is a quota.
std::optional<double> cpu_quota(const std::string& root = "");

/// The bytes that it may use, which are never more than the machine has.
std::size_t memory_limit(const std::string& root = "");

}  // namespace uvcoll::detail
