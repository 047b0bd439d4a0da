#pragma once

// Test data whose reductions are exact in any order and type, so results compare bit for bit. The
// expected values are worked out here, with none of the library's kernels.

#include <cstddef>
#include <span>
#include <utility>
#include <uvcoll/types.hpp>
#include <vector>

namespace uvcoll::benchmark {

/// An endless sequence of elements that repeats with a prime period.
class Pattern {
 public:
  /// What `rank` contributes.
  static Pattern input(DType type, Op op, int rank, int world);

  /// The reduction of what the first `ranks` ranks contribute.
  static Pattern reduction(DType type, Op op, int ranks, int world);

  /// Writes the elements from number `first` on.
  void fill(std::span<std::byte> out, std::size_t first) const;

  /// How many elements of `actual` differ from those from number `first` on.
  [[nodiscard]] std::size_t count_wrong(std::span<const std::byte> actual, std::size_t first) const;

 private:
  explicit Pattern(std::vector<std::byte> cycle) : cycle_(std::move(cycle)) {}

  [[nodiscard]] std::size_t element_bytes() const;
  /// At most `limit` bytes from byte `offset` on, up to where the sequence repeats.
  [[nodiscard]] std::span<const std::byte> stretch(std::size_t offset, std::size_t limit) const;

  std::vector<std::byte> cycle_;
};

}  // namespace uvcoll::benchmark
