#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <type_traits>

namespace uvcoll::detail {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;

/// Stands for "no limit", and caps any longer one: adding it to the time of day cannot overflow.
inline constexpr std::chrono::milliseconds forever = std::chrono::years(100);

inline Clock::time_point deadline_in(std::chrono::duration<double> limit) {
  return Clock::now() +
         std::chrono::ceil<Clock::duration>(std::min<decltype(limit)>(limit, forever));
}

/// Of two deadlines or two timeouts, where none means never.
template <class Time>
std::optional<Time> earlier(std::optional<std::type_identity_t<Time>> one,
                            std::optional<Time> other) {
  return one && (!other || *one < *other) ? one : other;
}

/// Whether the time has come. It comes only once.
inline bool expires(Deadline& deadline) {
  if (!deadline || Clock::now() < *deadline) return false;
  deadline.reset();
  return true;
}

}  // namespace uvcoll::detail
