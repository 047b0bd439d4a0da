#pragma once

#include <algorithm>
#include <chrono>

namespace uvcoll::detail {

using Duration = std::chrono::milliseconds;

inline constexpr Duration no_limit{0};

constexpr Duration shorter_limit(Duration a, Duration b) noexcept {
  return a == no_limit || b == no_limit ? std::max(a, b) : std::min(a, b);
}

}  // namespace uvcoll::detail
