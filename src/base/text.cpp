#include "base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace uvcoll::detail {

std::string list_numbers(std::span<const int> ranks) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first != ranks.size(); first = ++last) {
    while (last + 1 != ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? fmt::format("{}", ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("{}", fmt::join(runs, ", "));
}

std::string list_ranks(std::span<const int> ranks) {
  // A few are spelled out, so that a search of the log for "rank 2" finds them.
  if (ranks.size() <= 4) return fmt::format("rank {}", fmt::join(ranks, ", rank "));
  return "ranks " + list_numbers(ranks);
}

std::string describe(std::chrono::milliseconds duration) {
  const std::chrono::duration<double> seconds = duration;
  if (duration < std::chrono::seconds(1)) return fmt::format("{} ms", duration.count());
  if (duration < std::chrono::minutes(2)) return fmt::format("{:.3g} s", seconds.count());
  return fmt::format("{:.4g} min", seconds / std::chrono::minutes(1));
}

}  // namespace uvcoll::detail
