#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <uvcoll/bounds.hpp>
#include <uvcoll/options.hpp>

#include "collectives/chunks.hpp"
#include "collectives/nodes.hpp"

namespace uvcoll::detail {

inline constexpr std::size_t unsliced = std::numeric_limits<std::size_t>::max();

/// All that a planner may depend on. Sizes are in elements.
///
/// A long array is worked through in stages, one slice at a time, so that data is forwarded while
/// it is in cache and scratch memory stays constant.
struct PlanInput {
  int rank = 0;
  int world = 1;
  int root = 0;
  Chunks chunks;
  Chunks received;  // Differs from `chunks` only for all-to-all.
  bool in_place = false;
  std::size_t slice = unsliced;
  std::size_t stage = 0;
  std::size_t grain = 1;  // The least work that is worth another rank's while.
  Nodes nodes{world};
  Order order = Order::ring;

  [[nodiscard]] bool is_even() const noexcept { return chunks.even() && received.even(); }

  [[nodiscard]] int wrap(int r) const noexcept { return ((r % world) + world) % world; }
  [[nodiscard]] int right() const noexcept { return wrap(rank + 1); }
  [[nodiscard]] int left() const noexcept { return wrap(rank - 1); }

  [[nodiscard]] int node_index() const noexcept { return nodes.index_of(rank); }
  [[nodiscard]] Node node() const noexcept { return nodes[node_index()]; }
  [[nodiscard]] bool leads() const noexcept { return rank == node().first; }

  /// The chunks of the ranks of node i (mod their number).
  [[nodiscard]] Bounds share_of(int i) const noexcept {
    return {chunks.offset(nodes[i].first), chunks.offset(nodes[i].end)};
  }

  [[nodiscard]] std::size_t longest_share() const noexcept {
    std::size_t longest = 0;
    for (int i = 0; i != nodes.count(); ++i) longest = std::max(longest, share_of(i).size());
    return longest;
  }

  /// This stage's slice of `whole`.
  [[nodiscard]] Bounds slice_of(Bounds whole) const noexcept {
    const std::size_t begin = whole.begin + std::min(whole.size(), stage * slice);
    return {begin, begin + std::min(slice, whole.end - begin)};
  }

  /// This stage's slice of chunk j (mod `world`).
  [[nodiscard]] Bounds piece(int j) const noexcept { return slice_of(chunks[wrap(j)]); }

  /// This rank's piece, in a buffer that holds only this rank's chunk.
  [[nodiscard]] Bounds own_piece() const noexcept { return slice_of({0, chunks[rank].size()}); }

  /// This stage's slice of the whole array.
  [[nodiscard]] Bounds window() const noexcept { return slice_of({0, chunks.total()}); }

  [[nodiscard]] std::size_t slices_in(std::size_t count) const noexcept {
    return count <= slice ? 1 : ((count - 1) / slice) + 1;
  }
};

}  // namespace uvcoll::detail
