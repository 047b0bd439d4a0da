#pragma once

// When a rank may ask others what they are doing. The larger the job, the longer it holds back, so
// that the questions of all ranks together stay few. A small job holds nothing back.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "collectives/signature.hpp"
#include "engine/activity.hpp"

namespace uvcoll::detail::pacing {

/// How many of the ranks that an activity waits for it asks at a time.
inline constexpr std::size_t most_asked = 4;
/// How many activities may ask at once. With `query_gap`, that gives each its turn.
inline constexpr int most_askers_per_tick = 16;

constexpr bool takes_turns(int world) { return world > 16; }

constexpr Duration first_query(int world) { return Duration(world / 4); }

/// The gap doubles up to a limit, and is longer where many activities have to share the answers.
constexpr Duration query_gap(Duration stalled, int world, std::size_t activities) {
  const auto per_activity = 2 + (static_cast<std::size_t>(world) / 50);  // Ticks are rarer too.
  return std::max(std::min(stalled, Duration(std::max(400, 2 * world))),
                  Duration(per_activity * activities));
}

/// How long a rank has to answer a query to all ranks.
constexpr Duration time_to_answer(int world) { return Duration(std::max(250, 2 * world)); }

/// How long a rank waits before it queries all ranks, in case another does. Each turn has about
/// twice the ranks of the one before, picked as if at random. So whichever ranks stall together,
/// only a few are first, and the rest hear from them in time.
inline Duration turn_of(int rank, int world) {
  if (!takes_turns(world)) return {};
  const int turns = std::countr_zero(std::bit_ceil(static_cast<unsigned>(world)));
  const std::uint64_t lot = mix(mix(1, static_cast<std::uint64_t>(rank)), 1);
  return std::max(turns - std::countl_zero(lot), 0) * Duration(std::max(50, world / 4));
}

/// How long a rank leaves a timeout, or the search for a deadlock, to one that has begun.
constexpr Duration time_to_yield(int world) { return 2 * time_to_answer(world) + Duration(1000); }

}  // namespace uvcoll::detail::pacing
