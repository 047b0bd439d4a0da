#pragma once

#include <cstddef>
#include <uvcoll/detail/export.hpp>
#include <vector>

namespace uvcoll {

/// The half-open range of elements [begin, end).
struct UVCOLL_PUBLIC Bounds {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] constexpr std::size_t size() const noexcept { return end - begin; }
  friend constexpr bool operator==(const Bounds&, const Bounds&) = default;
};

/// Cuts `n` elements into `world` contiguous chunks, the first `n % world` one element longer.
/// Rank r owns chunk r.
[[nodiscard]] UVCOLL_EXPORT std::vector<Bounds> chunk_bounds(std::size_t n, int world);

}  // namespace uvcoll
