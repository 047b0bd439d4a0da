#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string_view>
#include <type_traits>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/float16.hpp>

namespace uvcoll {

/// An element type, known at run time.
enum class DType : std::uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
};

/// A reduction. `mean` is for floating-point types, and the `bit_` ops are for integers.
enum class Op : std::uint8_t { sum, mean, prod, min, max, bit_and, bit_or, bit_xor };

[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(DType type) noexcept;
[[nodiscard]] UVCOLL_EXPORT std::string_view to_string(Op op) noexcept;

/// The bytes in one element.
[[nodiscard]] UVCOLL_EXPORT std::size_t size_of(DType type) noexcept;

/// What an `Op` reduces: float, double, the 16-bit floats and the 8- to 64-bit integers.
template <class T>
concept Number =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, float16> ||
    std::same_as<T, bfloat16> || (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8);

/// What can travel between processes as bytes: trivially copyable, and not a pointer or a view.
template <class T>
concept Plain =
    std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_member_pointer_v<T> &&
    !std::ranges::enable_view<T> && std::same_as<std::unwrap_reference_t<T>, T>;

template <Number T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::same_as<T, float>) {  // NOLINT(bugprone-branch-clone): they differ.
    return DType::float32;
  } else if constexpr (std::same_as<T, double>) {
    return DType::float64;
  } else if constexpr (std::same_as<T, float16>) {
    return DType::float16;
  } else if constexpr (std::same_as<T, bfloat16>) {
    return DType::bfloat16;
  } else {
    constexpr DType narrowest = std::is_signed_v<T> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}();

}  // namespace uvcoll
