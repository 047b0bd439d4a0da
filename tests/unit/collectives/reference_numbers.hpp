#pragma once

// Scalar arithmetic on bit patterns, which shares no code with the library's.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <uvcoll/options.hpp>
#include <uvcoll/types.hpp>

namespace reference {

using uvcoll::DType;
using uvcoll::Op;
using uvcoll::Order;
using Bits = std::uint64_t;

/// A 16-bit binary format, by the definitions of IEEE 754.
struct Format {
  int fraction_bits;
  int bias;

  [[nodiscard]] Bits one_unit() const { return Bits{1} << fraction_bits; }
  [[nodiscard]] Bits infinity() const { return 0x8000 - one_unit(); }

  /// Infinity's pattern counts as the next number, as rounding needs it to.
  [[nodiscard]] double magnitude(Bits bits) const {
    const auto exponent = static_cast<int>(bits >> fraction_bits);
    const Bits significand = (bits % one_unit()) + (exponent == 0 ? 0 : one_unit());
    return std::ldexp(static_cast<double>(significand),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  [[nodiscard]] float widen(Bits bits) const {
    const Bits rest = bits & 0x7fff;
    if (rest > infinity()) return std::numeric_limits<float>::quiet_NaN();
    const float value = rest == infinity() ? std::numeric_limits<float>::infinity()
                                           : static_cast<float>(magnitude(rest));
    return bits == rest ? value : -value;
  }

  /// Searches for the two neighbours, and takes the nearer or else the even one.
  [[nodiscard]] Bits narrow(float value) const {
    if (std::isnan(value)) return infinity() + (one_unit() / 2);
    const double wanted = std::abs(value);
    Bits below = 0;
    Bits above = infinity();
    while (above - below != 1) {
      const Bits middle = (below + above) / 2;
      (magnitude(middle) <= wanted ? below : above) = middle;
    }
    const double halfway = (magnitude(below) + magnitude(above)) / 2;
    const bool up = wanted > halfway || (wanted == halfway && above % 2 == 0);
    return (up ? above : below) + (std::signbit(value) ? 0x8000 : 0);
  }
};

inline constexpr Format half{10, 15};
inline constexpr Format brain{7, 127};

template <class Float>
Float combine_floats(Op op, Float a, Float b) {
  if (op == Op::sum || op == Op::mean) return a + b;
  if (op == Op::prod) return a * b;
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<Float>::quiet_NaN();
  const bool a_is_lower = a < b || (a == b && std::signbit(a));
  return a_is_lower == (op == Op::min) ? a : b;
}

template <class Float, class Widen>
Float combine_all(Op op, std::span<const Bits> operands, Order order, Widen widen) {
  if (operands.size() == 1) return widen(operands[0]);
  const std::size_t left =
      order == Order::ring ? operands.size() - 1 : std::bit_floor(operands.size() - 1);
  return combine_floats(op, combine_all<Float>(op, operands.first(left), order, widen),
                        combine_all<Float>(op, operands.subspan(left), order, widen));
}

template <class Widen>
auto fold_floats(Op op, std::span<const Bits> operands, int divisor, Order order, Widen widen) {
  using Float = decltype(widen(operands[0]));
  const Float value = combine_all<Float>(op, operands, order, widen) / static_cast<Float>(divisor);
  return std::isnan(value) ? std::numeric_limits<Float>::quiet_NaN() : value;
}

inline Bits fold_integers(DType type, Op op, std::span<const Bits> operands) {
  const Bits top_bit = Bits{1} << ((8 * uvcoll::size_of(type)) - 1);
  // Flipping the sign bit puts signed numbers in unsigned order.
  const Bits flip = type <= DType::int64 ? top_bit : 0;
  Bits value = operands[0];
  for (const Bits next : operands.subspan(1)) {
    switch (op) {
      case Op::prod: value *= next; break;
      case Op::min: value = std::min(value ^ flip, next ^ flip) ^ flip; break;
      case Op::max: value = std::max(value ^ flip, next ^ flip) ^ flip; break;
      case Op::bit_and: value &= next; break;
      case Op::bit_or: value |= next; break;
      case Op::bit_xor: value ^= next; break;
      default: value += next;
    }
  }
  return value & ((2 * top_bit) - 1);
}

inline Bits fold(DType type, Op op, std::span<const Bits> operands, int divisor, Order order) {
  if (type == DType::float64) {
    return std::bit_cast<Bits>(fold_floats(op, operands, divisor, order,
                                           [](Bits bits) { return std::bit_cast<double>(bits); }));
  }
  if (type == DType::float32) {
    return std::bit_cast<std::uint32_t>(fold_floats(op, operands, divisor, order, [](Bits bits) {
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    }));
  }
  if (type != DType::float16 && type != DType::bfloat16) return fold_integers(type, op, operands);
  const Format format = type == DType::float16 ? half : brain;
  return format.narrow(
      fold_floats(op, operands, divisor, order, [&](Bits bits) { return format.widen(bits); }));
}

}  // namespace reference
