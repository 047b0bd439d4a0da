#pragma once

// Checks on lengths that came from another process, made before anything is allocated for them.

#include <cstddef>
#include <optional>
#include <span>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/detail/codec.hpp>

#include "collectives/names.hpp"

namespace uvcoll::detail {

/// More than any process can address, and small enough that sums over ranks cannot overflow.
inline constexpr std::size_t max_message_bytes = std::size_t{1} << 48U;

/// The number of elements in an array of this shape, unless that overflows.
inline std::optional<std::size_t> element_count(std::span<const std::size_t> shape) {
  std::size_t count = 1;
  bool overflows = false;
  for (const std::size_t length : shape) {
    if (length == 0) return 0;
    overflows = __builtin_mul_overflow(count, length, &count) || overflows;
  }
  return overflows ? std::nullopt : std::optional(count);
}

inline void check_extent(const Extent& extent) {
  Reader::require(extent.element.bytes != 0 &&
                  extent.count <= max_message_bytes / extent.element.bytes);
}

inline void check_element(Element element) {
  const auto is = [&](DType type, std::uint32_t bytes) { return element == Element{bytes, type}; };
  Reader::require(is_named(element.type) ? element == element_of(element.type)
                                         : element.type == opaque_type || is(bool_type, 1) ||
                                               is(complex64_type, 8) || is(complex128_type, 16));
}

inline void check_shape(const Extent& extent) {
  Reader::require(element_count(extent.shape) == extent.count);
}

}  // namespace uvcoll::detail
