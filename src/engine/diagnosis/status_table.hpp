#pragma once

// The words of warnings and timeouts.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/notices.hpp"

namespace uvcoll::detail {

/// Every rank's answer to a query, or nothing where it gave none.
using Answers = std::vector<std::optional<Status>>;

/// One line for each rank: its current or last call, and whom it waits for. Then any waits
/// for the network, and any cycle among the rest.
std::string status_table(const Answers& answers);

/// Ranks that each lead to the next, and the last to the first; or nothing.
std::vector<int> find_cycle(int world, const std::function<std::vector<int>(int)>& successors);

/// "rank 0 -> rank 1 -> rank 0".
std::string describe_cycle(std::span<const int> cycle);

}  // namespace uvcoll::detail
