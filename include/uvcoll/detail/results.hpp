#pragma once

// The kinds of storage behind futures.

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <optional>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/detail/call.hpp>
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

template <class T>
std::vector<T> blank_vector(std::size_t count) {
  if constexpr (std::is_default_constructible_v<T>) {
    return std::vector<T>(count);
  } else {
    return std::vector<T>(count, std::bit_cast<T>(std::array<std::byte, sizeof(T)>{}));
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

template <class T>
struct VectorResult : ContainerResult<std::vector<T>> {
  using ContainerResult<std::vector<T>>::ContainerResult;

  void* allocate(const Extent& extent) override {
    return this->out.emplace(blank_vector<T>(extent.count)).data();
  }
};

/// Yields a vector for each sender.
template <class T>
struct PartsResult final : Result<std::vector<std::vector<T>>> {
  void* allocate(const Extent& extent) override {
    counts.assign(extent.parts.begin(), extent.parts.end());
    out = blank_vector<T>(extent.count);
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
  template <class Value>
  Combining(Value input, F given) : Base(std::move(input)), function(std::move(given)) {}

  void combine(std::byte* into, const std::byte* left, const std::byte* right,
               std::size_t count) override {
    for (std::size_t at = 0; at != count * sizeof(T); at += sizeof(T)) {
      const T first = load<T>(left + at);
      const T second = load<T>(right + at);
      const T combined = function(first, second);
      std::memcpy(into + at, &combined, sizeof(T));
    }
  }

  F function;
};

}  // namespace uvcoll::detail

#pragma GCC visibility pop
