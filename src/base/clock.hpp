#pragma once

#include <chrono>
#include <optional>

namespace uvcoll::detail {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;

/// Stands for "no limit", and caps any longer one: adding it to the time of day cannot overflow.
inline constexpr std::chrono::milliseconds forever = std::chrono::years(100);

}  // namespace uvcoll::detail
