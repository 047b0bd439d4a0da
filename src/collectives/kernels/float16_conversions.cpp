// Integer arithmetic only, so that no rounding or flush-to-zero mode can change a result.

#include <bit>
#include <cstdint>
#include <uvcoll/float16.hpp>

namespace uvcoll {
namespace {

constexpr std::uint32_t sign_bit = 0x8000'0000;
constexpr std::uint32_t infinity = 0x7f80'0000;
constexpr std::uint32_t implicit_one = 0x0080'0000;
constexpr std::uint32_t fraction_bits = 23;

constexpr std::uint32_t half_infinity = 0x7c00;
constexpr std::uint32_t half_quiet_nan = 0x7e00;
constexpr std::uint32_t half_implicit_one = 0x0400;
constexpr std::uint32_t dropped_bits = 13;
constexpr std::uint32_t bias_difference = 127 - 15;

/// value / 2^shift, to nearest even.
std::uint32_t shift_rounding(std::uint32_t value, std::uint32_t shift) {
  const std::uint32_t odd = (value >> shift) & 1U;
  return (value + (1U << (shift - 1)) - 1 + odd) >> shift;
}

std::uint32_t narrow_magnitude(std::uint32_t magnitude) {
  const std::uint32_t exponent = magnitude >> fraction_bits;
  if (magnitude > infinity) return half_quiet_nan;
  if (exponent >= bias_difference + 31) return half_infinity;
  if (exponent > bias_difference) {
    return shift_rounding(magnitude - (bias_difference << fraction_bits), dropped_bits);
  }
  const std::uint32_t subnormal_shift = dropped_bits + 1 + bias_difference - exponent;
  if (subnormal_shift > fraction_bits + 1) return 0;
  return shift_rounding((magnitude % implicit_one) | implicit_one, subnormal_shift);
}

std::uint32_t widen_magnitude(std::uint32_t magnitude) {
  if (magnitude >= half_infinity) return infinity | (magnitude << dropped_bits);
  if (magnitude == 0) return 0;
  std::uint32_t bias = bias_difference;
  for (; magnitude < half_implicit_one; magnitude <<= 1U) --bias;
  return (magnitude << dropped_bits) + (bias << fraction_bits);
}

std::uint32_t narrow_to_half(std::uint32_t bits) {
  return ((bits & sign_bit) >> 16U) | narrow_magnitude(bits & ~sign_bit);
}

std::uint32_t narrow_to_upper_half(std::uint32_t bits) {
  constexpr std::uint32_t quiet_bit = 0x40;
  return (bits & ~sign_bit) > infinity ? (bits >> 16U) | quiet_bit : shift_rounding(bits, 16);
}

}  // namespace

float16::float16(float value) noexcept
    : bits(static_cast<std::uint16_t>(narrow_to_half(std::bit_cast<std::uint32_t>(value)))) {}

float16::operator float() const noexcept {
  const std::uint32_t wide = bits;
  return std::bit_cast<float>(((wide << 16U) & sign_bit) | widen_magnitude(wide & 0x7fffU));
}

bfloat16::bfloat16(float value) noexcept
    : bits(static_cast<std::uint16_t>(narrow_to_upper_half(std::bit_cast<std::uint32_t>(value)))) {}

bfloat16::operator float() const noexcept {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U);
}

}  // namespace uvcoll
