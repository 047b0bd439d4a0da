// Element types, Bounds and Array.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "check.hpp"

namespace compat {

using uvcoll::bfloat16;
using uvcoll::Bounds;
using uvcoll::dtype_of;
using uvcoll::float16;
using uvcoll::Number;
using uvcoll::Plain;

static_assert(Op::sum == Op{0} && Op::mean == Op{1} && Op::prod == Op{2} && Op::min == Op{3} &&
              Op::max == Op{4} && Op::bit_and == Op{5} && Op::bit_or == Op{6} &&
              Op::bit_xor == Op{7});

// Programs overload on these concepts, so what they leave out matters too.
static_assert(Number<char> && Number<long long> && Number<unsigned long long>);
static_assert(!Number<Point> && !Number<int*> && !Number<std::string> && !Number<Ints>);
static_assert(Plain<bool> && Plain<Point> && Plain<std::byte> && Plain<std::array<double, 3>>);
static_assert(!Plain<int*> && !Plain<int Point::*> && !Plain<std::string_view> &&
              !Plain<std::span<int>> && !Plain<std::reference_wrapper<int>> && !Plain<Ints>);
static_assert(dtype_of<long long> == DType::int64);

static_assert(std::same_as<decltype(to_string(DType{})), std::string_view>);
static_assert(std::same_as<decltype(to_string(Op{})), std::string_view>);
static_assert(std::same_as<decltype(size_of(DType{})), std::size_t>);
static_assert(noexcept(to_string(DType{})) && noexcept(to_string(Op{})) &&
              noexcept(size_of(DType{})));

template <class T, DType type, int number>
void check_element_type(std::string_view name) {
  static_assert(Number<T> && Plain<T> && dtype_of<T> == type && static_cast<int>(type) == number);
  CHECK(uvcoll::to_string(type) == name);
  CHECK(uvcoll::size_of(type) == sizeof(T));
  CHECK(Array::zeros(type, {3}).values<T>().size() == 3);
}

CASE(element_types) {
  check_element_type<float, DType::float32, 0>("float32");
  check_element_type<double, DType::float64, 1>("float64");
  check_element_type<float16, DType::float16, 2>("float16");
  check_element_type<bfloat16, DType::bfloat16, 3>("bfloat16");
  check_element_type<std::int8_t, DType::int8, 4>("int8");
  check_element_type<std::int16_t, DType::int16, 5>("int16");
  check_element_type<std::int32_t, DType::int32, 6>("int32");
  check_element_type<std::int64_t, DType::int64, 7>("int64");
  check_element_type<std::uint8_t, DType::uint8, 8>("uint8");
  check_element_type<std::uint16_t, DType::uint16, 9>("uint16");
  check_element_type<std::uint32_t, DType::uint32, 10>("uint32");
  check_element_type<std::uint64_t, DType::uint64, 11>("uint64");
}

CASE(names_of_ops) {
  CHECK(uvcoll::to_string(Op::sum) == "sum");
  CHECK(uvcoll::to_string(Op::mean) == "mean");
  CHECK(uvcoll::to_string(Op::prod) == "prod");
  CHECK(uvcoll::to_string(Op::min) == "min");
  CHECK(uvcoll::to_string(Op::max) == "max");
  CHECK(uvcoll::to_string(Op::bit_and) == "bit_and");
  CHECK(uvcoll::to_string(Op::bit_or) == "bit_or");
  CHECK(uvcoll::to_string(Op::bit_xor) == "bit_xor");
}

/// `step` is the distance from 1 to the next number, and `one` the bits of 1.
template <class Half>
void check_half(float step, int one, int infinity) {
  static_assert(sizeof(Half) == 2 && std::is_trivial_v<Half>);
  static_assert(std::same_as<decltype(Half::bits), std::uint16_t>);
  static_assert(noexcept(Half(1.0F)) && noexcept(static_cast<float>(Half())));
  CHECK(Half{}.bits == 0);
  CHECK(Half(1.0F).bits == one);
  CHECK(Half(-0.0F).bits == 0x8000);
  CHECK(Half(1 + (step / 2)).bits == one);  // Ties go to the even neighbour.
  CHECK(Half(1 + (3 * step / 2)).bits == one + 2);
  CHECK(Half(0x1.fffffep127F).bits == infinity);
  CHECK(static_cast<float>(Half(1 + step)) == 1 + step);
  CHECK(std::isnan(static_cast<float>(Half(std::nanf("")))));
}

CASE(sixteen_bit_floats) {
  check_half<float16>(0x1p-10F, 0x3c00, 0x7c00);
  check_half<bfloat16>(0x1p-7F, 0x3f80, 0x7f80);
  CHECK(float16(0x1p-24F).bits == 1);
  CHECK(bfloat16(0x1p-133F).bits == 1);
}

static_assert(std::is_aggregate_v<Bounds> && Plain<Bounds>);
static_assert(Bounds{} == Bounds{0, 0} && Bounds{2, 5} != Bounds{2, 6});
static_assert(Bounds{2, 5} == Bounds{.begin = 2, .end = 5} && Bounds{2, 5}.size() == 3);
static_assert(std::same_as<decltype(uvcoll::chunk_bounds(1, 1)), std::vector<Bounds>>);

CASE(chunks) {
  CHECK(uvcoll::chunk_bounds(11, 3) == std::vector<Bounds>{{0, 4}, {4, 8}, {8, 11}});
  CHECK(uvcoll::chunk_bounds(1, 3) == std::vector<Bounds>{{0, 1}, {1, 1}, {1, 1}});
  const auto [begin, end] = uvcoll::chunk_bounds(7, 2).back();
  static_assert(std::same_as<decltype(begin), const std::size_t>);
  CHECK(begin == 4 && end == 7);
}

CASE(array_accessors) {
  static_assert(Array::max_dimensions >= 64);
  Array array(Ints{1, 2, 3, 4, 5, 6}, {2, 3});
  const Array& fixed = array;
  static_assert(std::same_as<decltype(fixed.dtype()), DType>);
  static_assert(std::same_as<decltype(fixed.shape()), const Sizes&>);
  static_assert(std::same_as<decltype(fixed.size()), std::size_t>);
  static_assert(std::same_as<decltype(fixed.bytes()), std::span<const std::byte>>);
  static_assert(std::same_as<decltype(array.bytes()), std::span<std::byte>>);
  static_assert(std::same_as<decltype(fixed.values<int>()), std::span<const int>>);
  static_assert(std::same_as<decltype(array.values<int>()), std::span<int>>);
  CHECK(fixed.dtype() == DType::int32 && fixed.shape() == Sizes{2, 3} && fixed.size() == 6);
  CHECK(fixed.bytes().size() == 24 && fixed.bytes().data() == array.bytes().data());
  CHECK(throws<uvcoll::UsageError>([&] { (void)fixed.values<float>(); }));

  const Array copy = array;
  array.values<int>()[5] = 60;
  CHECK(fixed.values<int>()[5] == 60 && copy.values<int>()[5] == 6);

  const Array nothing;
  CHECK(nothing.size() == 0 && nothing.dtype() == DType::float32 && nothing.shape() == Sizes{0});
  array = Array::zeros(DType::float64, {1, 2});
  CHECK(array.shape() == Sizes{1, 2} && array.values<double>()[1] == 0);
  CHECK(Array(Ints{7}, {}).size() == 1);
  CHECK(Array::zeros(DType::int8, Sizes(64, 1)).shape().size() == 64);
}

bool is_array(const Array& array, const Ints& values, const Sizes& shape) {
  return array.shape() == shape && std::ranges::equal(array.values<int>(), values);
}

CASE(array_calls) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    const Array x(Ints{r, 2, 3, 4 + r}, {2, 2});
    CHECK(is_array(yields<Array>(comm.all_reduce(x)), {1, 4, 6, 9}, {2, 2}));
    CHECK(is_array(yields<Array>(comm.all_reduce(x, Op::max)), {1, 2, 3, 5}, {2, 2}));
    CHECK(is_array(yields<Array>(comm.reduce_scatter(x)), r == 0 ? Ints{1, 4} : Ints{6, 9}, {2}));
    CHECK(is_array(comm.reduce_scatter(x, Op::min).get(), r == 0 ? Ints{0, 2} : Ints{3, 4}, {2}));
    CHECK(is_array(yields<Array>(comm.all_gather(x)), {0, 2, 3, 4, 1, 2, 3, 5}, {8}));
    CHECK(is_array(yields<Array>(comm.broadcast(r == 1 ? x : Array(), 1)), {1, 2, 3, 5}, {2, 2}));

    // A braced list with no type is an Array.
    Future<Array> shared = r == 0 ? comm.broadcast({Ints{8, 9}, {2, 1}}, 0) : comm.broadcast({}, 0);
    CHECK(is_array(shared.get(), {8, 9}, {2, 1}));

    if (r == 0) {
      yields<void>(comm.send(Array(Ints{7}, {1, 1}), 1, 5));
      yields<void>(comm.send(x, 1));
      yields<void>(comm.send({}, 1, 6));
    } else {
      CHECK(is_array(yields<Array>(comm.recv(0)), {0, 2, 3, 4}, {2, 2}));
      CHECK(is_array(yields<Array>(comm.recv(0, 5)), {7}, {1, 1}));
      CHECK(comm.recv(0, 6).get().size() == 0);
    }
  });
}

}  // namespace compat
