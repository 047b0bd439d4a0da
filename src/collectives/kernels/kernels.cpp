// Highway compiles this file once for each instruction set, and instruction_sets.cpp picks one.

#include "collectives/kernels/kernels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/cache.hpp"
#include "collectives/visit_dtype.hpp"

// clang-format off
#define HWY_IS_DEBUG_BUILD 0  // Its assertions would need its library.
// Only what `supported_sets` can pick. Each release adds targets, and better ones have lower bits.
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | (HWY_AVX3 - 1))
#else
#define HWY_COMPILE_ONLY_STATIC
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collectives/kernels/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace uvcoll::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Formats: how elements in memory become lanes to compute with, and back.

template <class T>
struct Native {
  using Lane = T;
  static constexpr std::size_t bytes = sizeof(T);

  /// The intrinsics for these, unlike all others, count on the type's alignment.
  template <class D>
  static constexpr bool is_lone_float = std::is_floating_point_v<T> && hn::MaxLanes(D()) == 1;

  template <class D>
  static HWY_INLINE auto load(D d, const std::byte* from) {
    if constexpr (is_lone_float<D>) {
      T value;
      std::memcpy(&value, from, sizeof(T));
      return hn::Set(d, value);
    } else {
      return hn::LoadU(d, reinterpret_cast<const T*>(from));
    }
  }
  template <class D, class V>
  static HWY_INLINE void store(D d, V value, std::byte* to) {
    if constexpr (is_lone_float<D>) {
      const T lane = hn::GetLane(value);
      std::memcpy(to, &lane, sizeof(T));
    } else {
      hn::StoreU(value, d, reinterpret_cast<T*>(to));
    }
  }
};

struct BFloat16 {
  using Lane = float;
  static constexpr std::size_t bytes = 2;

  template <class D>
  static HWY_INLINE auto load(D d, const std::byte* from) {
    const auto narrow = Native<std::uint16_t>::load(hn::Rebind<std::uint16_t, D>(), from);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), narrow)));
  }
  /// Rounds to nearest even, which Highway's own narrowing does not.
  template <class D, class V>
  static HWY_INLINE void store(D /*d*/, V value, std::byte* to) {
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<std::uint16_t, D> narrow;
    const auto bits = hn::BitCast(du, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(du, 0x7fff)), odd));
    const auto packed = hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<D>(), rounded));
    Native<std::uint16_t>::store(narrow, packed, to);
  }
};

struct Float16 {
  using Lane = float;
  static constexpr std::size_t bytes = 2;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
  template <class D>
  static HWY_INLINE auto load(D d, const std::byte* from) {
    return hn::PromoteTo(d, Native<hwy::float16_t>::load(hn::Rebind<hwy::float16_t, D>(), from));
  }
  template <class D, class V>
  static HWY_INLINE void store(D /*d*/, V value, std::byte* to) {
    const hn::Rebind<hwy::float16_t, D> narrow;
    Native<hwy::float16_t>::store(narrow, hn::DemoteTo(narrow, value), to);
  }
#else
  // Highway's emulation truncates, and has no infinity or NaN.
  template <class D>
  static HWY_INLINE auto load(D d, const std::byte* from) {
    std::array<float, hn::MaxLanes(D())> lanes{};
    for (std::size_t i = 0; i != hn::Lanes(d); ++i) {
      float16 narrow{};
      std::memcpy(&narrow.bits, from + (i * bytes), bytes);
      lanes[i] = static_cast<float>(narrow);
    }
    return hn::LoadU(d, lanes.data());
  }
  template <class D, class V>
  static HWY_INLINE void store(D d, V value, std::byte* to) {
    std::array<float, hn::MaxLanes(D())> lanes{};
    hn::StoreU(value, d, lanes.data());
    for (std::size_t i = 0; i != hn::Lanes(d); ++i) {
      const float16 narrow(lanes[i]);
      std::memcpy(to + (i * bytes), &narrow.bits, bytes);
    }
  }
#endif
};

// Ops on vectors.

/// For 8- and 64-bit integers, which Highway 1.0 cannot multiply.
template <class D, class V>
HWY_INLINE V multiply_by_lane(D d, V a, V b) {
  using Lane = hn::TFromD<D>;
  std::array<Lane, hn::MaxLanes(D())> left{};
  std::array<Lane, hn::MaxLanes(D())> right{};
  hn::StoreU(a, d, left.data());
  hn::StoreU(b, d, right.data());
  for (std::size_t i = 0; i != hn::Lanes(d); ++i) left[i] = static_cast<Lane>(left[i] * right[i]);
  return hn::LoadU(d, left.data());
}

/// Hardware min and max neither keep a NaN nor order the zeros.
template <Op op, class V>
HWY_INLINE V float_extreme(V a, V b) {
  const V tie = op == Op::min ? hn::Or(a, b) : hn::And(a, b);
  const V chosen = hn::IfThenElse(op == Op::min ? hn::Lt(a, b) : hn::Gt(a, b), a, b);
  return hn::IfThenElse(hn::IsNaN(a), a, hn::IfThenElse(hn::Eq(a, b), tie, chosen));
}

template <Op op, class D, class V>
HWY_INLINE V combine([[maybe_unused]] D d, V a, V b) {
  using Lane = hn::TFromD<D>;
  constexpr bool floating = std::is_floating_point_v<Lane>;
  if constexpr (op == Op::sum) {
    return hn::Add(a, b);
  } else if constexpr (op == Op::prod && (floating || sizeof(Lane) == 2 || sizeof(Lane) == 4)) {
    return hn::Mul(a, b);
  } else if constexpr (op == Op::prod) {
    return multiply_by_lane(d, a, b);
  } else if constexpr (floating) {
    return float_extreme<op>(a, b);
  } else if constexpr (op == Op::min) {
    return hn::Min(a, b);
  } else if constexpr (op == Op::max) {
    return hn::Max(a, b);
  } else if constexpr (op == Op::bit_and) {
    return hn::And(a, b);
  } else if constexpr (op == Op::bit_or) {
    return hn::Or(a, b);
  } else {
    return hn::Xor(a, b);
  }
}

// The loop.

template <class Format, Op op, class D, class V>
HWY_INLINE void store_result(D d, V value, Output out, std::size_t at,
                             [[maybe_unused]] int divisor) {
  using Lane = typename Format::Lane;
  if constexpr (std::is_floating_point_v<Lane>) {
    if (op == Op::sum && divisor != 1) value = hn::Div(value, hn::Set(d, Lane(divisor)));
    const auto nan = hn::Set(d, std::numeric_limits<Lane>::quiet_NaN());
    value = hn::IfThenElse(hn::Eq(value, value), value, nan);
  }
  Format::store(d, value, out.data + at);
  if (out.copy != nullptr) Format::store(d, value, out.copy + at);
}

/// Most operands are in another core's cache, from which the hardware fetches too little ahead.
constexpr std::size_t prefetch_distance = 1024;

/// Handles pairs of vectors, for as long as there is more to prefetch. Returns where it stopped.
template <class Format, Op op, class D>
HWY_INLINE std::size_t fold_ahead(D d, Output out, std::span<const std::byte* const> operands,
                                  std::size_t end, int divisor) {
  const std::size_t step = hn::Lanes(d) * Format::bytes;
  const std::byte* first = operands[0];
  const std::byte* second = operands[1];
  const auto others = operands.subspan(2);
  std::size_t at = 0;
  for (; at + prefetch_distance + (2 * step) <= end; at += 2 * step) {
    const auto fetch_ahead = [&](const std::byte* array) {
      __builtin_prefetch(array + at + prefetch_distance);
      if (step >= 64) __builtin_prefetch(array + at + prefetch_distance + step);
    };
    const auto claim_ahead = [&](const std::byte* array) {
      prefetch_for_writing(array + at + prefetch_distance);
      if (step >= 64) prefetch_for_writing(array + at + prefetch_distance + step);
    };
    claim_ahead(out.data);
    if (out.copy != nullptr) claim_ahead(out.copy);
    fetch_ahead(first);
    fetch_ahead(second);
    auto low = combine<op>(d, Format::load(d, first + at), Format::load(d, second + at));
    auto high =
        combine<op>(d, Format::load(d, first + at + step), Format::load(d, second + at + step));
    for (const std::byte* other : others) {
      fetch_ahead(other);
      low = combine<op>(d, low, Format::load(d, other + at));
      high = combine<op>(d, high, Format::load(d, other + at + step));
    }
    store_result<Format, op>(d, low, out, at, divisor);
    store_result<Format, op>(d, high, out, at + step, divisor);
  }
  return at;
}

/// Handles as many whole vectors as fit in the bytes [at, end), and returns where it stopped.
template <class Format, Op op, class D>
HWY_INLINE std::size_t fold_vectors(D d, Output out, std::span<const std::byte* const> operands,
                                    std::size_t at, std::size_t end, int divisor) {
  const std::size_t step = hn::Lanes(d) * Format::bytes;
  const std::byte* first = operands[0];
  const std::byte* second = operands[1];
  const auto others = operands.subspan(2);
  for (; at + step <= end; at += step) {
    auto value = combine<op>(d, Format::load(d, first + at), Format::load(d, second + at));
    for (const std::byte* other : others)
      value = combine<op>(d, value, Format::load(d, other + at));
    store_result<Format, op>(d, value, out, at, divisor);
  }
  return at;
}

template <class Format, Op op>
void fold(Output out, std::span<const std::byte* const> operands, std::size_t count, int divisor) {
  using Lane = typename Format::Lane;
  const hn::ScalableTag<Lane> whole;
  const std::size_t end = count * Format::bytes;
  std::size_t at = fold_ahead<Format, op>(whole, out, operands, end, divisor);
  at = fold_vectors<Format, op>(whole, out, operands, at, end, divisor);
  fold_vectors<Format, op>(hn::CappedTag<Lane, 1>(), out, operands, at, end, divisor);
}

/// The pairwise sum of one to four operands.
template <class Format, Op op, class D>
HWY_INLINE auto up_to_four(D d, const std::byte* const* operands, std::size_t count,
                           std::size_t at) {
  auto left = Format::load(d, operands[0] + at);
  if (count == 1) return left;
  left = combine<op>(d, left, Format::load(d, operands[1] + at));
  if (count == 2) return left;
  auto right = Format::load(d, operands[2] + at);
  if (count == 4) right = combine<op>(d, right, Format::load(d, operands[3] + at));
  return combine<op>(d, left, right);
}

/// Handles as many whole vectors as fit in the bytes [at, end), and returns where it stopped.
template <class Format, Op op, class D>
HWY_INLINE std::size_t pair_vectors(D d, Output out, std::span<const std::byte* const> operands,
                                    std::size_t at, std::size_t end, int divisor) {
  const std::size_t step = hn::Lanes(d) * Format::bytes;
  // A copy, which the stores cannot be taken to change.
  std::array<const std::byte*, most_pairwise_operands> from{};
  const std::size_t more = operands.size() - 4;
  for (std::size_t k = 0; k != from.size(); ++k)
    from[k] = operands[std::min(k, operands.size() - 1)];
  for (; at + step <= end; at += step) {
    if (const std::size_t ahead = at + prefetch_distance; ahead < end && at % 64 == 0) {
      prefetch_for_writing(out.data + ahead);
      if (out.copy != nullptr) prefetch_for_writing(out.copy + ahead);
      for (std::size_t k = 0; k != 4; ++k) __builtin_prefetch(from[k] + ahead);
      for (std::size_t k = 4; more != 0 && k != 8; ++k) __builtin_prefetch(from[k] + ahead);
    }
    auto value = up_to_four<Format, op>(d, from.data(), 4, at);
    if (more != 0) value = combine<op>(d, value, up_to_four<Format, op>(d, &from[4], more, at));
    store_result<Format, op>(d, value, out, at, divisor);
  }
  return at;
}

template <class Format, Op op>
void fold_pairwise(Output out, std::span<const std::byte* const> operands, std::size_t count,
                   int divisor) {
  using Lane = typename Format::Lane;
  const std::size_t end = count * Format::bytes;
  const std::size_t at =
      pair_vectors<Format, op>(hn::ScalableTag<Lane>(), out, operands, 0, end, divisor);
  pair_vectors<Format, op>(hn::CappedTag<Lane, 1>(), out, operands, at, end, divisor);
}

template <class From, class To>
void convert(std::byte* out, const std::byte* in, std::size_t count) {
  std::size_t i = 0;
  const auto convert_vectors = [&](auto d) HWY_ATTR {
    for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
      To::store(d, From::load(d, in + (i * From::bytes)), out + (i * To::bytes));
    }
  };
  convert_vectors(hn::ScalableTag<float>());
  convert_vectors(hn::CappedTag<float, 1>());
}

template <class Format>
constexpr Conversions conversions_of{convert<Format, Native<float>>,
                                     convert<Native<float>, Format>};

Conversions conversions_for_target(DType type) {
  return type == DType::float16 ? conversions_of<Float16> : conversions_of<BFloat16>;
}

template <class Format>
Kernel float_kernel(Op op, Order order) {
  if (order == Order::pairwise) {
    return op == Op::prod ? fold_pairwise<Format, Op::prod> : fold_pairwise<Format, Op::sum>;
  }
  switch (op) {
    case Op::prod: return fold<Format, Op::prod>;
    case Op::min: return fold<Format, Op::min>;
    case Op::max: return fold<Format, Op::max>;
    default: return fold<Format, Op::sum>;
  }
}

template <class T>
Kernel integer_kernel(Op op) {
  using Wrapping = Native<std::make_unsigned_t<T>>;
  switch (op) {
    case Op::prod: return fold<Wrapping, Op::prod>;
    case Op::min: return fold<Native<T>, Op::min>;
    case Op::max: return fold<Native<T>, Op::max>;
    case Op::bit_and: return fold<Wrapping, Op::bit_and>;
    case Op::bit_or: return fold<Wrapping, Op::bit_or>;
    case Op::bit_xor: return fold<Wrapping, Op::bit_xor>;
    default: return fold<Wrapping, Op::sum>;
  }
}

struct KernelFinder {
  template <class T>
  Kernel operator()() const {
    if constexpr (std::is_same_v<T, float16>) {
      return float_kernel<Float16>(op, order);
    } else if constexpr (std::is_same_v<T, bfloat16>) {
      return float_kernel<BFloat16>(op, order);
    } else if constexpr (std::is_floating_point_v<T>) {
      return float_kernel<Native<T>>(op, order);
    } else {
      return integer_kernel<T>(op);
    }
  }

  Op op;
  Order order;
};

Kernel kernel_for_target(DType type, Op op, Order order) {
  return visit_dtype(type, KernelFinder{op, order});
}

}  // namespace
}  // namespace uvcoll::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace uvcoll::detail {

CompiledSets compiled_sets() {
  CompiledSets sets{};
#if HWY_ARCH_X86
  sets.avx512 = {"AVX-512", HWY_CHOOSE_AVX3(kernel_for_target),
                 HWY_CHOOSE_AVX3(conversions_for_target)};
  sets.avx2 = {"AVX2", HWY_CHOOSE_AVX2(kernel_for_target), HWY_CHOOSE_AVX2(conversions_for_target)};
  sets.sse4 = {"SSE4", HWY_CHOOSE_SSE4(kernel_for_target), HWY_CHOOSE_SSE4(conversions_for_target)};
#endif
  sets.baseline = {"baseline", &HWY_STATIC_DISPATCH(kernel_for_target),
                   &HWY_STATIC_DISPATCH(conversions_for_target)};
  return sets;
}

}  // namespace uvcoll::detail
#endif
