#pragma once

// What `Comm`'s calls accept, and what they make of it.

#include <array>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/strided.hpp>
#include <uvcoll/types.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll::detail {

/// Puts a sentence into the compiler's message, in place of a tree of failed constraints.
constexpr bool expected(bool holds, const char* /*what*/) { return holds; }

// Hidden copies. Unoptimised, a call of the originals emits a "unique" symbol, and a plugin with
// one is never unloaded. For the same reason, these headers make spans from a pointer and a size.
inline constexpr decltype(std::ranges::data) range_data{};
inline constexpr decltype(std::ranges::size) range_size{};

template <class X>
concept Contiguous = std::ranges::contiguous_range<X> && std::ranges::sized_range<X>;

template <class X>
struct IsStrided : std::false_type {};
template <class T>
struct IsStrided<Strided<T>> : std::true_type {};
template <class X>
concept AnyStrided = IsStrided<std::remove_cvref_t<X>>::value;

/// Where the elements of a value, an array or a range lie.
template <class X>
auto memory_of(X& x) {
  if constexpr (Contiguous<X&>) {
    return Memory<decltype(range_data(x))>{range_data(x), range_size(x)};
  } else if constexpr (AnyStrided<X>) {
    return Memory<decltype(x.data())>{x.data(), x.size()};
  } else {
    return Memory<X*>{std::addressof(x), 1};
  }
}

template <class X>
using ElementOf = std::remove_pointer_t<decltype(memory_of(std::declval<X&>()).data)>;
template <class X>
using ValueOf = std::remove_cv_t<ElementOf<X>>;

// Reductions.

/// By its shape, since `<complex>` takes as long to compile as the rest of these headers.
template <class T>
concept Complex =
    requires(T z) { z.real(z.imag()); } && Plain<T> &&
    (std::same_as<typename T::value_type, float> || std::same_as<typename T::value_type, double>) &&
    sizeof(T) == 2 * sizeof(typename T::value_type);

/// What an `Op` works on within a `T`.
template <class T>
struct Scalar : std::type_identity<T> {};
template <class T, std::size_t size>
  requires(size != 0)
struct Scalar<std::array<T, size>> : Scalar<T> {};

template <class F, class T>
concept Combines = std::is_invocable_r_v<T, F&, const T&, const T&>;

template <class F, class T>
concept Elementwise = std::convertible_to<F, Op> &&
                      (Number<typename Scalar<T>::type> || Complex<typename Scalar<T>::type>);

template <class F, class T>
concept Reduces =
    expected(Combines<F, T> || Elementwise<F, T>,
             "an Op on numbers, complex numbers or std::arrays of them, or a function T(T, T)");

// Borrowing calls.

template <class X>
concept HoldsPlain = Plain<ValueOf<X>> && !std::input_or_output_iterator<std::remove_cvref_t<X>>;

template <class X>
concept OutlivesCall =
    std::is_lvalue_reference_v<X> || std::ranges::borrowed_range<X> || AnyStrided<X>;

template <class X>
concept Borrowable =
    expected(HoldsPlain<X>,
             "a plain value (no pointer), a contiguous range of them, or strided(...)") &&
    expected(OutlivesCall<X>, "a variable or a span, and no temporary: the call goes on using it");

template <class X>
concept Writable =
    Borrowable<X> && expected(!std::is_const_v<ElementOf<X>>, "memory that is not const");

template <class Out, class In>
concept WritableLike = Writable<Out> && expected(std::same_as<ValueOf<Out>, ValueOf<In>>,
                                                 "out of the same element type as in");

template <class F, class In>
concept ReducesIn = Reduces<F, ValueOf<In>>;

template <class List>
concept BufferList = std::ranges::forward_range<List> &&
                     expected(std::ranges::borrowed_range<List>, "a list by name, or a span") &&
                     Contiguous<std::ranges::range_reference_t<List>> &&
                     Writable<std::ranges::range_reference_t<List>>;

/// One count for each rank, from a contiguous range of `std::size_t` or a braced list.
struct Counts : std::span<const std::size_t> {
  using span::span;
  Counts(std::span<const std::size_t> counts) : span(counts) {}  // NOLINT(*-explicit-*)
  Counts(std::initializer_list<std::size_t> counts) : span(counts.begin(), counts.size()) {}
};

template <class X>
Stride stride_of([[maybe_unused]] X& x) {
  if constexpr (AnyStrided<X>) {
    return {x.stride() * sizeof(ValueOf<X>), x.block() * sizeof(ValueOf<X>)};
  } else {
    return {};
  }
}

// Owning calls. `X` is the argument's type, and `T` the element type if the caller has named one.

/// What a vector may hold; `std::vector<bool>` has no array of elements.
template <class T>
concept Ownable = Plain<T> && !std::same_as<T, bool>;

/// What a braced list is: a vector, or with no type named the arguments of an `Array`.
template <class T>
using Braced = std::conditional_t<std::is_void_v<T>, Array, std::vector<T>>;
/// Three calls take a `T` or a vector, whichever the argument fits better, so they have two
/// overloads. The second wins a tie, and takes whatever converts to it: a `std::atomic`, or `{}`
/// for a struct.
template <class T>
using FirstReading = std::conditional_t<std::is_class_v<T> || std::is_union_v<T>, T, Braced<T>>;
template <class T>
using SecondReading = std::conditional_t<std::is_scalar_v<T>, T, std::vector<T>>;

template <class X>
auto as_vector(const X& x) {
  const auto [data, count] = memory_of(x);
  return std::vector<ValueOf<X>>(data, data + count);
}

/// Turns an argument into what the call owns: a plain value, a vector, a string or an `Array`.
/// Nothing, if it cannot.
template <class T, class X>
auto own([[maybe_unused]] X x) {  // NOLINT(*-unnecessary-value-param): most branches move it.
  if constexpr (!std::is_void_v<T>) {
    if constexpr (Ownable<T> && std::convertible_to<X, std::vector<T>>) {
      return static_cast<std::vector<T>>(std::move(x));
    } else if constexpr (Plain<T> && std::convertible_to<X, T>) {
      return static_cast<T>(std::move(x));
    }
  } else if constexpr (std::same_as<X, std::initializer_list<ValueOf<X>>>) {
    return own<ValueOf<X>>(x);
  } else if constexpr (Plain<X> || std::same_as<X, std::string>) {
    return x;
  } else if constexpr (std::convertible_to<X, Array>) {
    return static_cast<Array>(std::move(x));
  } else if constexpr (Contiguous<X> && !std::ranges::view<X> && Ownable<ValueOf<X>>) {
    if constexpr (std::derived_from<X, std::vector<ValueOf<X>>>) {
      return own<ValueOf<X>>(std::move(x));
    } else {
      return as_vector(x);
    }
  }
}

template <class X, class T>
using Owned = decltype(own<T>(std::declval<X>()));

template <class X, class T>
concept Data = expected(
    !std::is_void_v<Owned<X, T>>,
    "a plain value (no pointer), a std::array or std::vector of them, a std::string or an Array; "
    "a span or view needs the _into or _from call");

/// What a function in place of an `Op` receives.
template <class Held>
struct Item : std::type_identity<void> {};
template <Plain T>
struct Item<T> : std::type_identity<T> {};
template <class T>
struct Item<std::vector<T>> : std::type_identity<T> {};

template <class F, class Held>
concept ReducesOwned =
    Reduces<F, std::conditional_t<std::same_as<Held, Array> && std::convertible_to<F, Op>, float,
                                  typename Item<Held>::type>>;

template <class X, class T, class F>
concept Reducible = Data<X, T> && ReducesOwned<F, Owned<X, T>>;

/// For the calls that join the ranks' values: a single one becomes a vector.
template <class Held>
auto joinable(Held x) {  // NOLINT(*-unnecessary-value-param)
  if constexpr (Ownable<Held>) {
    return std::vector<Held>(1, x);
  } else if constexpr (!Plain<Held> && !std::same_as<Held, std::string>) {
    return x;
  }
}

/// For the calls that cut their input up: a `std::array` becomes a vector too.
template <class Held>
auto divisible(Held x) {
  if constexpr (Plain<Held> && Contiguous<Held> && Ownable<ValueOf<Held>>) {
    return as_vector(x);
  } else {
    return joinable(std::move(x));
  }
}

template <class X, class T>
using JoinedOf = decltype(joinable(std::declval<Owned<X, T>>()));
template <class X, class T>
using ChunkOf = decltype(divisible(std::declval<Owned<X, T>>()));

template <class X, class T>
concept Joinable =
    Data<X, T> && expected(!std::is_void_v<JoinedOf<X, T>>,
                           "values that a std::vector can hold: no bool, and no std::string");

}  // namespace uvcoll::detail

#pragma GCC visibility pop
