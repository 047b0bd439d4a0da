#include "contract/reference.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <uvcoll/bounds.hpp>

namespace contract {

using namespace uvcoll;

namespace {

/// Not `chunk_bounds`, which is itself under test.
Bounds chunk(std::size_t count, std::size_t world, std::size_t index) {
  Bounds bounds;
  for (std::size_t j = 0; j <= index; ++j) {
    bounds = {bounds.end, bounds.end + (count / world) + (j < count % world ? 1 : 0)};
  }
  return bounds;
}

template <class Visit>
void visit_float(DType type, Visit visit) {
  switch (type) {
    case DType::float32: visit(float{}); break;
    case DType::float64: visit(double{}); break;
    case DType::float16: visit(float16{}); break;
    default: visit(bfloat16{});
  }
}

template <class T>
T combine(Op op, T a, T b) {
  if (op == Op::min) return std::min(a, b);
  if (op == Op::max) return std::max(a, b);
  if constexpr (std::integral<T>) {
    if (op == Op::bit_and) return a & b;
    if (op == Op::bit_or) return a | b;
    if (op == Op::bit_xor) return a ^ b;
  }
  return op == Op::prod ? a * b : a + b;
}

template <class T>
void reduce_floats(std::span<const Array* const> order, Bounds bounds, Op op, Rounding rounding,
                   Array& result) {
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  std::vector<std::span<const T>> inputs;
  for (const Array* input : order) inputs.push_back(input->values<T>());
  const std::span<T> out = result.values<T>();
  for (std::size_t i = bounds.begin; i != bounds.end; ++i) {
    auto sum = static_cast<Wide>(inputs[0][i]);
    for (std::size_t k = 1; k != inputs.size(); ++k) {
      if (rounding == Rounding::each_hop) sum = static_cast<Wide>(T(sum));
      sum = combine(op, sum, static_cast<Wide>(inputs[k][i]));
    }
    out[i] = T(op == Op::mean ? sum / static_cast<Wide>(inputs.size()) : sum);
  }
}

template <class T>
void reduce_floats_pairwise(std::span<const Array> inputs, Op op, Array& result) {
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  std::vector<std::vector<Wide>> level;
  for (const Array& input : inputs)
    level.emplace_back(input.values<T>().begin(), input.values<T>().end());
  while (level.size() > 1) {
    std::vector<std::vector<Wide>> above;
    for (std::size_t k = 0; k != level.size(); ++k) {
      if (k % 2 == 0) above.push_back(level[k]);
      for (std::size_t i = 0; k % 2 == 1 && i != level[k].size(); ++i) {
        above.back()[i] = combine(op, above.back()[i], level[k][i]);
      }
    }
    level = std::move(above);
  }
  std::ranges::transform(level[0], result.values<T>().begin(), [&](Wide sum) {
    return T(op == Op::mean ? sum / static_cast<Wide>(inputs.size()) : sum);
  });
}

/// Every width is done in 64 unsigned bits, which wrap alike.
void reduce_integers(std::span<const Array> inputs, Op op, Array& result) {
  const std::size_t width = size_of(result.dtype());
  const bool signed_order = result.dtype() < DType::uint8 && (op == Op::min || op == Op::max);
  const std::uint64_t sign = signed_order ? std::uint64_t{1} << ((8 * width) - 1) : 0;
  const std::span<std::byte> out = result.bytes();
  for (const Array& input : inputs.subspan(1)) {
    const std::span<const std::byte> in = input.bytes();
    for (std::size_t at = 0; at != out.size(); at += width) {
      std::uint64_t a = 0;
      std::uint64_t b = 0;
      std::memcpy(&a, &out[at], width);
      std::memcpy(&b, &in[at], width);
      const std::uint64_t combined = combine(op, a ^ sign, b ^ sign) ^ sign;
      std::memcpy(&out[at], &combined, width);
    }
  }
}

}  // namespace

bool is_float(DType type) { return type < DType::int8; }

std::vector<DType> all_types() {
  using enum DType;
  return {DType::float16, DType::bfloat16, float32, float64, int8,   int16,
          int32,          int64,           uint8,   uint16,  uint32, uint64};
}

std::vector<Op> ops_for(DType type) {
  using enum Op;
  if (is_float(type)) return {sum, mean, prod, min, max};
  return {sum, prod, min, max, bit_and, bit_or, bit_xor};
}

std::vector<Array> random_inputs(DType type, std::size_t count, int world, Values values,
                                 std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto next_float = [&] {
    const std::uint64_t bits = random();
    const double size = values == Values::exact ? 1.0 + static_cast<double>(bits >> 63U)
                                                : 0.5 + (static_cast<double>(bits) * 0x1p-64);
    return bits % 2 == 0 ? size : -size;
  };
  std::vector<Array> inputs(static_cast<std::size_t>(world), Array::zeros(type, {count}));
  for (Array& input : inputs) {
    if (is_float(type)) {
      visit_float(type, [&]<class T>(T) {
        using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
        for (T& value : input.values<T>()) value = T(static_cast<Wide>(next_float()));
      });
    } else {
      for (std::byte& byte : input.bytes()) byte = static_cast<std::byte>(random());
    }
  }
  return inputs;
}

Array floats_as(DType type, const std::vector<float>& values) {
  Array array = Array::zeros(type, {values.size()});
  visit_float(type, [&]<class T>(T) {
    std::ranges::transform(values, array.values<T>().begin(), [](float value) { return T(value); });
  });
  return array;
}

Array reduce_in_ring_order(std::span<const Array> inputs, Op op, Rounding rounding) {
  Array result = inputs[0];
  if (!is_float(result.dtype())) {
    reduce_integers(inputs, op, result);
    return result;
  }
  const std::size_t world = inputs.size();
  for (std::size_t j = 0; j != world; ++j) {
    std::vector<const Array*> order;
    for (std::size_t k = 1; k <= world; ++k) order.push_back(&inputs[(j + k) % world]);
    visit_float(result.dtype(), [&]<class T>(T) {
      reduce_floats<T>(order, chunk(result.size(), world, j), op, rounding, result);
    });
  }
  return result;
}

Array reduce_pairwise(std::span<const Array> inputs, Op op) {
  if (!is_float(inputs[0].dtype())) return reduce_in_ring_order(inputs, op, Rounding::once);
  Array result = inputs[0];
  visit_float(result.dtype(), [&]<class T>(T) { reduce_floats_pairwise<T>(inputs, op, result); });
  return result;
}

Array chunk_of(const Array& whole, int rank, int world) {
  const Bounds own =
      chunk(whole.size(), static_cast<std::size_t>(world), static_cast<std::size_t>(rank));
  Array part = Array::zeros(whole.dtype(), {own.size()});
  const auto bytes = whole.bytes().subspan(own.begin * size_of(whole.dtype()), part.bytes().size());
  std::ranges::copy(bytes, part.bytes().begin());
  return part;
}

}  // namespace contract
