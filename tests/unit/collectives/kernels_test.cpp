#include <algorithm>
#include <array>
#include <cfenv>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/kernels/reduction.hpp"
#include "collectives/names.hpp"
#include "support/catch.hpp"
#include "support/denormals.hpp"
#include "unit/collectives/reference_numbers.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;
using reference::Bits;

namespace {

constexpr int mean_divisor = 3;
constexpr std::byte untouched{0xa5};

/// Elements at an odd address, with a guard byte on each side.
class Column {
 public:
  Column(DType type, const std::vector<Bits>& values)
      : size_(size_of(type)), bytes_((values.size() * size_) + 2, untouched) {
    for (std::size_t i = 0; i != values.size(); ++i) {
      std::memcpy(data() + (i * size_), &values[i], size_);
    }
  }

  std::byte* data() { return &bytes_[1]; }

  [[nodiscard]] std::vector<Bits> values() const {
    if (bytes_.front() != untouched || bytes_.back() != untouched) FAIL("a write out of bounds");
    std::vector<Bits> all((bytes_.size() - 2) / size_);
    for (std::size_t i = 0; i != all.size(); ++i) {
      std::memcpy(&all[i], &bytes_[1 + (i * size_)], size_);
    }
    return all;
  }

 private:
  std::size_t size_;
  std::vector<std::byte> bytes_;
};

struct Sample {
  Sample(DType given_type, Op given_op, std::vector<std::vector<Bits>> given,
         Order given_order = Order::ring)
      : type(given_type), op(given_op), order(given_order), operands(std::move(given)) {
    std::vector<Bits> row(operands.size());
    for (std::size_t i = 0; i != operands[0].size(); ++i) {
      for (std::size_t k = 0; k != row.size(); ++k) row[k] = operands[k][i];
      expected.push_back(reference::fold(type, op, row, op == Op::mean ? mean_divisor : 1, order));
    }
  }

  /// Into the operand with that index, or into memory of its own if there is none.
  [[nodiscard]] std::vector<Bits> reduce(std::size_t into = SIZE_MAX) const {
    std::vector<Column> columns;
    std::vector<const std::byte*> pointers;
    columns.reserve(operands.size() + 1);
    pointers.reserve(operands.size());
    for (const auto& values : operands)
      pointers.push_back(columns.emplace_back(type, values).data());
    columns.emplace_back(type, std::vector<Bits>(expected.size(), 0x55));
    Column& out = columns[std::min(into, operands.size())];
    Column copy(type, std::vector<Bits>(expected.size(), 0x33));
    const bool copies = expected.size() % 2 == 1;
    Reduction reduction(element_of(type), op, mean_divisor, nullptr);
    const Output output{out.data(), copies ? copy.data() : nullptr};
    order == Order::ring
        ? reduction.apply(output, pointers, expected.size(), true)
        : reduction.apply_pairwise(output, pointers, {}, expected.size(), true, {});
    if (copies) check(copy.values());
    return out.values();
  }

  void check(const std::vector<Bits>& actual) const {
    const auto i =
        static_cast<std::size_t>(std::ranges::mismatch(actual, expected).in1 - actual.begin());
    if (i == expected.size()) return;
    FAIL(name_of(op) << " of " << operands.size() << " x " << expected.size() << " "
                     << name_of(type) << ", element " << i << std::hex << ": " << operands[0][i]
                     << " and " << operands[1][i] << " gave " << actual[i] << ", not "
                     << expected[i]);
  }

  DType type;
  Op op;
  Order order;
  std::vector<std::vector<Bits>> operands;
  std::vector<Bits> expected;
};

/// The extremes of integers; and of floats the zeros, denormals, infinities and NaNs too.
std::vector<Bits> edge_values(DType type) {
  const Bits sign = Bits{1} << ((8 * size_of(type)) - 1);
  std::vector<Bits> values{0, 1, 3, sign / 2, sign - 1};
  if (!is_integer(type)) {
    const int fraction_bits = std::array{23, 52, 10, 7}[static_cast<std::size_t>(type)];
    const Bits least_normal = Bits{1} << fraction_bits;
    const Bits infinity = sign - least_normal;
    values.insert(values.end(), {least_normal - 1, least_normal, (sign / 2) - least_normal,
                                 infinity - 1, infinity, infinity + 1});
  }
  for (const Bits value : std::vector(values)) values.push_back(value | sign);
  return values;
}

std::vector<Bits> random_values(DType type, std::size_t count, std::mt19937_64& random) {
  const std::vector<Bits> edges = edge_values(type);
  const auto width = 8 * size_of(type);
  std::vector<Bits> values(count);
  for (Bits& value : values) {
    value = random() >> (64 - width);
    // Floats of like size, whose sums have to be rounded.
    if (random() % 2 == 0) value = (value >> 6U) | (Bits{1} << (width - 2));
    if (random() % 8 == 0) value = edges[random() % edges.size()];
  }
  return values;
}

void for_each_type_and_op(const std::function<void(DType, Op)>& visit) {
  for (std::size_t t = 0; t != names<DType>.size(); ++t) {
    for (std::size_t o = 0; o != names<Op>.size(); ++o) {
      const auto type = static_cast<DType>(t);
      const auto op = static_cast<Op>(o);
      if (is_integer(type) ? op != Op::mean : op < Op::bit_and) visit(type, op);
    }
  }
}

std::vector<Sample> make_samples(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Sample> samples;
  for_each_type_and_op([&](DType type, Op op) {
    std::vector<std::vector<Bits>> pairs(2);
    for (const Bits a : edge_values(type)) {
      for (const Bits b : edge_values(type)) {
        pairs[0].push_back(a);
        pairs[1].push_back(b);
        // Alone, a pair goes through the tail's code.
        samples.push_back({type, op, {{a}, {b}}});
      }
    }
    samples.emplace_back(type, op, std::move(pairs));
    for (const std::size_t count : {0U, 3U, 15U, 16U, 17U, 63U, 64U, 65U, 255U}) {
      std::vector<std::vector<Bits>> operands(2 + (random() % 4));
      for (auto& values : operands) values = random_values(type, count, random);
      samples.emplace_back(type, op, std::move(operands));
    }
    // Long enough to be prefetched; and with so many operands that they are added in passes.
    for (const auto& [count, ranks] : {std::pair{1301UL, 3U}, {(8400 / size_of(type)) + 1, 10U}}) {
      std::vector<std::vector<Bits>> operands(ranks);
      for (auto& values : operands) values = random_values(type, count, random);
      samples.emplace_back(type, op, std::move(operands));
    }
    for (std::size_t ranks = 3; !is_exact(type, op) && ranks != 28; ++ranks) {
      std::vector<std::vector<Bits>> operands(ranks);
      for (auto& values : operands)
        values = random_values(type, ranks % 12 == 7 ? 1101 : 16 + ranks, random);
      samples.emplace_back(type, op, std::move(operands), Order::pairwise);
    }
  });
  return samples;
}

void on_every_target(const std::function<void()>& test) {
  const auto sets = instruction_sets();
  std::set<Kernel> kernels;
  for (std::size_t turn = 0; turn != sets.size(); ++turn) {
    std::ranges::rotate(sets, sets.begin() + 1);
    INFO(sets.front().name);
    REQUIRE(kernels.insert(find_kernel(DType::float32, Op::sum)).second);
    test();
  }
}

/// Sets a thread's floating-point modes as an application might.
class OddFloatMode {
 public:
  explicit OddFloatMode(int rounding) {
    std::fegetenv(&saved_);
    std::fesetround(rounding);
    flush_denormals_to_zero();
  }
  OddFloatMode(const OddFloatMode&) = delete;
  OddFloatMode& operator=(const OddFloatMode&) = delete;
  ~OddFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

/// Every pattern; and for narrowing, the points halfway between them and the floats beside those.
template <class Half>
std::size_t wrong_conversions(reference::Format format) {
  std::size_t wrong = 0;
  const auto expect = [&](bool holds) { wrong += holds ? 0 : 1; };
  for (Bits bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto wide = static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
    const float expected = format.widen(bits);
    if (std::isnan(expected)) {
      expect(std::isnan(wide) && std::isnan(format.widen(Half(wide).bits)));
      continue;
    }
    expect(std::bit_cast<std::uint32_t>(wide) == std::bit_cast<std::uint32_t>(expected));
    expect(Half(expected).bits == bits);
    if (std::isinf(expected)) continue;
    const Bits rest = bits & 0x7fff;
    const float halfway = std::copysign(
        static_cast<float>((format.magnitude(rest) + format.magnitude(rest + 1)) / 2), expected);
    expect(Half(halfway).bits == bits + (bits % 2));
    expect(Half(std::nextafter(halfway, 0.0F)).bits == bits);
    expect(Half(std::nextafter(halfway, halfway * INFINITY)).bits == bits + 1);
  }
  for (Bits bits = 0; bits <= UINT32_MAX; bits += 65521) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    expect(std::isnan(value) ? std::isnan(format.widen(Half(value).bits))
                             : Half(value).bits == format.narrow(value));
  }
  const auto nan_in_last_bit = std::bit_cast<float>(0x7f80'0001U);
  expect(std::isnan(format.widen(Half(nan_in_last_bit).bits)));
  return wrong;
}

}  // namespace

#ifdef __x86_64__
TEST_CASE("kernels use the widest vectors that the processor has") {
  const std::string chosen(instruction_sets().front().name);
  if (__builtin_cpu_supports("avx512bw")) {
    CHECK(chosen == "AVX-512");
  } else if (__builtin_cpu_supports("avx2")) {
    CHECK(chosen == "AVX2");
  }
}
#endif

TEST_CASE("kernels match a scalar reference on every instruction set") {
  const std::vector<Sample> samples = make_samples(1);
  on_every_target([&] {
    for (const Sample& sample : samples) {
      sample.check(sample.reduce());
      sample.check(sample.reduce(0));
      sample.check(sample.reduce(sample.operands.size() - 1));
    }
  });
}

TEST_CASE("kernels ignore the rounding and flush-to-zero modes, and leave them as they were") {
  std::vector<Sample> samples = make_samples(2);
  std::erase_if(samples, [](const Sample& sample) { return is_integer(sample.type); });
  on_every_target([&] {
    for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      const OddFloatMode mode(rounding);
      const volatile float tiny = 0x1p-140F;
      const volatile float one = 1;
      const auto probe = [&] { return std::array{tiny * one, one + 0x1p-30F, one - 0x1p-30F}; };
      const volatile auto before =
          std::bit_cast<std::uint32_t>(probe()[0] + probe()[1] - probe()[2]);
      for (const Sample& sample : samples) sample.check(sample.reduce());
      CHECK(std::bit_cast<std::uint32_t>(probe()[0] + probe()[1] - probe()[2]) == +before);
    }
  });
}

TEST_CASE("kernels carry every 16-bit float through float and back") {
  std::vector<Bits> all(UINT16_MAX + 1);
  std::iota(all.begin(), all.end(), 0);
  for (const DType type : {DType::float16, DType::bfloat16}) {
    const Sample thirds(type, Op::mean, {all, std::vector<Bits>(all.size(), 1)});
    on_every_target([&] { thirds.check(thirds.reduce()); });
  }
}

TEST_CASE("a mean is divided only when it is complete") {
  const std::array values{3.0, 6.0};
  const auto* const bytes = reinterpret_cast<const std::byte*>(values.data());
  const std::array operands{bytes, bytes + sizeof(double)};
  Reduction mean(element_of<double>(), Op::mean, mean_divisor, nullptr);
  double result = 0;
  mean.apply({reinterpret_cast<std::byte*>(&result)}, operands, 1, false);
  CHECK(result == 9);
  mean.apply({reinterpret_cast<std::byte*>(&result)}, operands, 1, true);
  CHECK(result == 3);
}

TEST_CASE("a reduction of nothing is the identity of its op") {
  for_each_type_and_op([](DType type, Op op) {
    if (op == Op::mean) return;
    Column identity(type, {0x55});
    Reduction(element_of(type), op, mean_divisor, nullptr).apply({identity.data()}, {}, 1, false);
    CAPTURE(name_of(type), name_of(op));
    for (const Bits value : edge_values(type)) {
      const bool is_negative_zero = !is_integer(type) && value == Bits{1}
                                                                      << (8 * size_of(type) - 1);
      if (is_negative_zero && op == Op::sum) continue;
      // Folded alone, a NaN becomes the canonical one.
      CHECK(reference::fold(type, op, std::array{identity.values()[0], value}, 1, Order::ring) ==
            reference::fold(type, op, std::array{value}, 1, Order::ring));
    }
  });
}

TEST_CASE("16-bit floats convert exactly, and round to nearest even") {
  CHECK(wrong_conversions<float16>(reference::half) == 0);
  CHECK(wrong_conversions<bfloat16>(reference::brain) == 0);
}
