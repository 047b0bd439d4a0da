#pragma once

// The words of warnings and timeouts.

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loop/engine/notices.hpp"

namespace uvcoll::detail {

/// Every rank's answer to a query, or nothing where it gave none.
using Answers = std::vector<std::optional<Status>>;

/// One line for each rank: its current or last call, and whom it waits for. Then any cycle.
std::string status_table(const Answers& answers);

/// Ranks that each lead to the next, and the last to the first; or nothing.
std::vector<int> find_cycle(int world, const std::function<std::vector<int>(int)>& successors);

/// "rank 0 -> rank 1 -> rank 0".
std::string describe_cycle(std::span<const int> cycle);

/// "rank 0, rank 2", or "ranks 0-3, 7".
std::string list_ranks(std::span<const int> ranks);

/// "500 ms", "1.5 s", "30 min".
std::string describe(std::chrono::milliseconds duration);

}  // namespace uvcoll::detail
