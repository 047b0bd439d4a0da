#pragma once

// Phrases that many messages share.

#include <chrono>
#include <span>
#include <string>

namespace uvcoll::detail {

/// "0-3, 7".
std::string list_numbers(std::span<const int> ranks);
/// "rank 0, rank 2", or "ranks 0-3, 7".
std::string list_ranks(std::span<const int> ranks);

/// "500 ms", "1.5 s", "30 min".
std::string describe(std::chrono::milliseconds duration);

}  // namespace uvcoll::detail
