#pragma once

// The kinds of storage behind futures.

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/detail/arguments.hpp>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/message.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll::detail {

/// Reads a plain value that may be misaligned and may lack a default constructor.
template <class T>
T load(const std::byte* from) {
  std::array<std::byte, sizeof(T)> bytes;
  std::memcpy(bytes.data(), from, sizeof(T));
  return std::bit_cast<T>(bytes);
}

/// `T{}`, or zero bits if there is no such thing.
template <class T>
T blank() {
  if constexpr (std::is_default_constructible_v<T>) {
    return T();
  } else {
    return std::bit_cast<T>(std::array<std::byte, sizeof(T)>{});
  }
}

/// An `Op` counts the numbers in a `std::array`, so the extent's elements may be smaller.
template <class Container>
Container room_for(const Extent& extent) {
  using T = typename Container::value_type;
  const std::size_t count = extent.count * extent.element.bytes / sizeof(T);
  if constexpr (std::is_default_constructible_v<T> && !std::same_as<Container, std::string>) {
    return Container(count);
  } else {
    return Container(count, blank<T>());
  }
}

template <class T>
struct ValueResult : Result<T> {
  explicit ValueResult(T given) : value(std::move(given)) {}
  T take() override { return std::move(value); }

  T value;
};

/// Yields the input, unless the call asked for room for a result of its own.
template <class Container>
struct ContainerResult : Result<Container> {
  explicit ContainerResult(Container given) : in(std::move(given)) {}
  Container take() override { return std::move(out ? *out : in); }

  Container in;
  std::optional<Container> out;
};

/// For what `own` has made of an argument: here a vector or a string.
template <class Held>
struct OwnedResult : ContainerResult<Held> {
  using ContainerResult<Held>::ContainerResult;

  void describe(Call& call) { call.in = {this->in.data(), this->in.size()}; }
  void* allocate(const Extent& extent) override {
    return this->out.emplace(room_for<Held>(extent)).data();
  }
};

template <Plain T>
struct OwnedResult<T> : Result<T> {
  explicit OwnedResult(const T& given) : value(given) {}

  void describe(Call& call) {
    call.in = {std::addressof(value), 1};
    call.out = {std::addressof(value), 1};
  }
  /// Only a rank that gets no result asks.
  void* allocate(const Extent& /*extent*/) override {
    is_blank = true;
    return nullptr;
  }
  T take() override { return is_blank ? blank<T>() : value; }

  T value;
  bool is_blank = false;
};

template <class T>
struct MessageResult final : Result<Message<T>> {
  void* allocate(const Extent& extent) override {
    message = {extent.source, room_for<std::vector<T>>(extent)};
    return message.values.data();
  }
  Message<T> take() override { return std::move(message); }

  Message<T> message;
};

/// Yields a vector for each sender.
template <class T>
struct PartsResult final : Result<std::vector<std::vector<T>>> {
  explicit PartsResult(std::vector<std::vector<T>> parts) {
    for (auto& part : parts) {
      counts.push_back(part.size());
      in.insert(in.end(), part.begin(), part.end());
      part = std::vector<T>();  // Or the input would be held twice.
    }
  }

  void* allocate(const Extent& extent) override {
    counts.assign(extent.parts.begin(), extent.parts.end());
    out = room_for<std::vector<T>>(extent);
    return out.data();
  }

  std::vector<std::vector<T>> take() override {
    std::vector<std::vector<T>> parts;
    parts.reserve(counts.size());
    const T* next = out.data();
    for (const std::size_t count : counts) {
      parts.emplace_back(next, next + count);
      next += count;
    }
    return parts;
  }

  std::vector<T> in;
  std::vector<T> out;
  std::vector<std::size_t> counts;
};

/// Adds the caller's reduction to the storage that keeps it alive.
template <class Base, class T, class F>
struct Combining final : Base, Combiner {
  template <class... Input>
  explicit Combining(F given, Input... input)
      : Base(std::move(input)...), function(std::move(given)) {}

  void combine(std::byte* into, const std::byte* left, const std::byte* right,
               std::size_t count) override {
    for (std::size_t at = 0; at != count * sizeof(T); at += sizeof(T)) {
      const T first = load<T>(left + at);
      const T second = load<T>(right + at);
      const auto combined = static_cast<T>(function(first, second));
      std::memcpy(into + at, &combined, sizeof(T));
    }
  }

  void fill_blank(std::byte* into, std::size_t count) override {
    const T nothing = blank<T>();
    for (std::size_t i = 0; i != count; ++i) {
      std::memcpy(into + (i * sizeof(T)), std::addressof(nothing), sizeof(T));
    }
  }

  F function;
};

/// In place of an `Op`, for the calls that only move values.
struct NoOp {};

template <class T, class F>
constexpr Element element_for() {
  using Inner = typename Scalar<T>::type;
  if constexpr (std::same_as<F, NoOp> || Combines<F, T>) {
    return element_of<T>();
  } else if constexpr (Complex<Inner>) {
    return {sizeof(T), sizeof(Inner) == 2 * sizeof(float) ? complex64_type : complex128_type};
  } else {
    return {sizeof(T), dtype_of<Inner>};
  }
}

/// Makes `call` one that applies `op` to values of type `T`. Returns a `Base` made of `input`,
/// which also keeps a function alive; or null, if there is neither.
template <class T, class Base, class F, class... Input>
std::unique_ptr<Base> apply_op(Call& call, [[maybe_unused]] F op, Input... input) {
  call.element = element_for<T, F>();
  if constexpr (Combines<F, T>) {
    auto storage = std::make_unique<Combining<Base, T, F>>(std::move(op), std::move(input)...);
    call.op = custom_op;
    call.combiner = storage.get();
    return storage;
  } else {
    if constexpr (!std::same_as<F, NoOp>) call.op = op;
    if constexpr (sizeof...(Input) == 0) {
      return nullptr;
    } else {
      return std::make_unique<Base>(std::move(input)...);
    }
  }
}

}  // namespace uvcoll::detail

#pragma GCC visibility pop
