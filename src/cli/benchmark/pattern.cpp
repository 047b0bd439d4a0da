#include "cli/benchmark/pattern.hpp"

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "collectives/visit_dtype.hpp"

namespace uvcoll::benchmark {
namespace {

constexpr std::size_t period = 4099;

struct Source {
  std::uint64_t rank;
  std::uint64_t world;
  std::uint64_t index;

  /// SplitMix64's finaliser.
  [[nodiscard]] std::uint64_t noise() const {
    std::uint64_t bits = (rank * period + index + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }

  /// Numbers the ranks from a different one for each element.
  [[nodiscard]] std::uint64_t turn() const { return (rank + index) % world; }
};

/// The floating-point types, worked out in `double`.
template <class T>
struct Arithmetic {
  using Wide = double;

  /// Every whole number up to this one is exact.
  static constexpr std::uint64_t exact_limit = sizeof(T) == 2 ? 256 : 1U << 24U;

  static double input(Op op, Source source) {
    const std::uint64_t noise = source.noise();
    if (op == Op::sum || op == Op::mean) {
      // Over all ranks, these shares add up to exactly the limit.
      const std::uint64_t share = (exact_limit + source.turn()) / source.world;
      return static_cast<double>(noise % (share + 1));
    }
    if (op == Op::prod) {
      // Few enough ranks scale the product that float16 holds it.
      const double scale = (noise & 2U) != 0 ? 2.0 : 0.5;
      return ((noise & 1U) != 0 ? -1.0 : 1.0) * (source.turn() < 12 ? scale : 1.0);
    }
    return static_cast<double>(noise % 511) - 255;
  }

  static double identity(Op op) {
    if (op == Op::min) return std::numeric_limits<double>::infinity();
    if (op == Op::max) return -std::numeric_limits<double>::infinity();
    return op == Op::prod ? 1 : 0;
  }

  static double combine(Op op, double a, double b) {
    if (op == Op::min) return std::min(a, b);
    if (op == Op::max) return std::max(a, b);
    return op == Op::prod ? a * b : a + b;
  }

  static T narrow(double value) {
    return static_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(value));
  }
};

/// The integers, worked out in 64 unsigned bits, which wrap as the narrower ones do.
template <std::integral T>
struct Arithmetic<T> {
  using Wide = std::uint64_t;

  static Wide input(Op op, Source source) {
    // Even factors would soon make every product zero.
    return op == Op::prod ? source.noise() | 1U : source.noise();
  }

  static Wide identity(Op op) {
    if (op == Op::min) return static_cast<Wide>(std::numeric_limits<T>::max());
    if (op == Op::max) return static_cast<Wide>(std::numeric_limits<T>::min());
    if (op == Op::bit_and) return ~Wide{0};
    return op == Op::prod ? 1 : 0;
  }

  static Wide combine(Op op, Wide a, Wide b) {
    switch (op) {
      case Op::prod: return a * b;
      case Op::min: return narrow(a) < narrow(b) ? a : b;
      case Op::max: return narrow(a) > narrow(b) ? a : b;
      case Op::bit_and: return a & b;
      case Op::bit_or: return a | b;
      case Op::bit_xor: return a ^ b;
      default: return a + b;
    }
  }

  static T narrow(Wide value) { return static_cast<T>(value); }
};

/// One period of the reduction over the ranks [begin, end), divided by `divisor`.
std::vector<std::byte> reduced_cycle(DType type, Op op, int begin, int end, int world,
                                     int divisor) {
  return detail::visit_dtype(type, [&]<class T>() {
    using Math = Arithmetic<T>;
    std::vector<std::byte> cycle(period * sizeof(T));
    for (std::size_t index = 0; index != period; ++index) {
      auto total = Math::identity(op);
      for (int rank = begin; rank != end; ++rank) {
        const Source source{static_cast<std::uint64_t>(rank), static_cast<std::uint64_t>(world),
                            index};
        total = Math::combine(op, total, Math::input(op, source));
      }
      const T value = Math::narrow(total / static_cast<typename Math::Wide>(divisor));
      std::memcpy(&cycle[index * sizeof(T)], &value, sizeof(T));
    }
    return cycle;
  });
}

}  // namespace

Pattern Pattern::input(DType type, Op op, int rank, int world) {
  return Pattern(reduced_cycle(type, op, rank, rank + 1, world, 1));
}

Pattern Pattern::reduction(DType type, Op op, int ranks, int world) {
  return Pattern(reduced_cycle(type, op, 0, ranks, world, op == Op::mean ? world : 1));
}

std::size_t Pattern::element_bytes() const { return cycle_.size() / period; }

std::span<const std::byte> Pattern::stretch(std::size_t offset, std::size_t limit) const {
  const auto rest = std::span(cycle_).subspan(offset % cycle_.size());
  return rest.first(std::min(limit, rest.size()));
}

void Pattern::fill(std::span<std::byte> out, std::size_t first) const {
  for (std::size_t done = 0; done != out.size();) {
    const auto values = stretch(first * element_bytes() + done, out.size() - done);
    std::memcpy(&out[done], values.data(), values.size());
    done += values.size();
  }
}

std::size_t Pattern::count_wrong(std::span<const std::byte> actual, std::size_t first) const {
  const std::size_t width = element_bytes();
  std::size_t wrong = 0;
  for (std::size_t done = 0; done != actual.size();) {
    const auto values = stretch(first * width + done, actual.size() - done);
    if (std::memcmp(&actual[done], values.data(), values.size()) != 0) {
      for (std::size_t at = 0; at != values.size(); at += width) {
        if (std::memcmp(&actual[done + at], &values[at], width) != 0) ++wrong;
      }
    }
    done += values.size();
  }
  return wrong;
}

}  // namespace uvcoll::benchmark
