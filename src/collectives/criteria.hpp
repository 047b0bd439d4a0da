#pragma once

// What the choice of a planner goes by.

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/bytes.hpp"
#include "base/shared_memory.hpp"
#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail {

// docs/algorithms.md says where these come from.

/// Up to here, every rank hearing from every other costs less than the step that it saves.
inline constexpr int few_ranks = 8;
inline constexpr int few_ranks_over_tcp = 3;
inline constexpr int few_ranks_in_node = 16;
inline constexpr std::size_t log_step_limit = 256 * KiB;

/// What a rank posts on its board at once.
inline constexpr std::size_t post_bytes = 256 * KiB;
/// More, where it has a part for each of its node.
inline constexpr std::size_t most_parts_bytes = MiB;
/// Less, where the data flows one way, so that the readers can start early.
inline constexpr std::size_t least_one_way_bytes = 16 * KiB;
inline constexpr std::size_t most_one_way_bytes = 128 * KiB;
inline constexpr std::size_t reducer_grain = 4 * KiB;
/// Reducers that take turns on a core gain nothing by being many.
inline constexpr std::size_t crowded_reducer_grain = 32 * KiB;
inline constexpr std::size_t lane_grain = 64 * KiB;

/// Sizes are in bytes.
struct Choice {
  // NOLINTNEXTLINE(*-explicit-*): most choices are just a planner.
  Choice(const Planner& chosen, std::size_t slice_bytes = 0, std::size_t grain_bytes = 0)
      : planner(&chosen), slice(slice_bytes), grain(grain_bytes) {}

  const Planner* planner;
  std::size_t slice;  // Zero for what suits the streams.
  std::size_t grain;
  bool ignores_nodes = false;
};

struct Criteria {
  Algorithm algorithm;
  Order order;
  int world;
  Nodes nodes;
  std::size_t bytes;
  bool rounds_once;  // 16-bit floats, whose partial sums must not be rounded.
  bool slow_links;   // TCP: every message costs microseconds, and hosts share their bandwidth.
  SharedMemory::Traits host;

  [[nodiscard]] bool asks(Algorithm wanted) const { return algorithm == wanted; }
  [[nodiscard]] bool asks_log_steps() const {
    return asks(Algorithm::tree) || asks(Algorithm::halving_doubling);
  }
  [[nodiscard]] bool is_one_node() const { return nodes.count() == 1; }
  [[nodiscard]] bool is_flat() const { return nodes.count() == world; }
  [[nodiscard]] bool has_many_ranks() const {
    if (is_one_node()) return world > few_ranks_in_node;
    return world > (slow_links ? few_ranks_over_tcp : few_ranks);
  }
  /// Whether it takes the algorithms that need only a few links for each rank.
  [[nodiscard]] bool spares_links() const {
    return asks(Algorithm::automatic) && !is_one_node() && has_many_ranks();
  }
  [[nodiscard]] bool fetches_at_most(std::size_t limit) const {
    return bytes <= limit / static_cast<std::size_t>(world - 1);
  }
  /// With two ranks there is only one order.
  [[nodiscard]] bool adds_pairwise() const { return order == Order::pairwise && world > 2; }
  [[nodiscard]] const butterfly::Planners& butterflies() const {
    return rounds_once ? butterfly::rounding_once : butterfly::plain;
  }
  /// For large arrays on few ranks, in place of `direct`.
  [[nodiscard]] bool wants_ring() const {
    if (adds_pairwise()) return false;
    return asks(Algorithm::ring) || (asks(Algorithm::automatic) && slow_links && !rounds_once);
  }

  [[nodiscard]] std::size_t node_size() const { return static_cast<std::size_t>(nodes.largest()); }
  /// For a rank that posts a part for each of its node. Two stay within their own caches, and many
  /// need parts that are worth a cache miss or two.
  [[nodiscard]] std::size_t part_bytes() const {
    return on_board(std::min(node_size() * 64 * KiB, most_parts_bytes / node_size()));
  }
  [[nodiscard]] Choice with_reducers(const Planner& planner) const {
    // Small slices stay in the cache. But what comes from main memory comes unevenly, and at each
    // stage all wait for the slowest.
    const std::size_t slice = std::max(node_size() * 16 * KiB, std::bit_floor(bytes / 16));
    return {planner,
            host.long_slices ? most_parts_bytes : std::clamp(slice, post_bytes, most_parts_bytes),
            host.crowded && world > 4 ? crowded_reducer_grain : reducer_grain};
  }
  [[nodiscard]] std::size_t one_way_bytes() const {
    return std::clamp(std::bit_floor(bytes / 8), least_one_way_bytes, most_one_way_bytes);
  }
  [[nodiscard]] std::size_t on_board(std::size_t slice) const { return is_flat() ? 0 : slice; }
};

}  // namespace uvcoll::detail
