#pragma once

#include <cstdint>
#include <uvcoll/detail/export.hpp>

namespace uvcoll {

/// IEEE 754 half precision. Narrowing rounds to nearest even, in any floating-point mode.
struct UVCOLL_PUBLIC float16 {
  std::uint16_t bits;

  float16() = default;
  explicit float16(float value) noexcept;
  explicit operator float() const noexcept;
};

/// The upper half of a `float`. Narrowing rounds to nearest even, in any floating-point mode.
struct UVCOLL_PUBLIC bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;
  explicit bfloat16(float value) noexcept;
  explicit operator float() const noexcept;
};

}  // namespace uvcoll
