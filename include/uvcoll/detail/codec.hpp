#pragma once

// Turns values into bytes for another process of the same job, and back.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <uvcoll/array.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/detail/results.hpp>
#include <uvcoll/errors.hpp>
#include <uvcoll/types.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll::detail {

using Encoded = std::vector<std::byte>;

UVCOLL_EXPORT void append(Encoded& out, std::span<const std::byte> bytes);

/// Bytes from another process. Every length is checked before anything is allocated for it.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> take(std::size_t count) {
    require(count <= rest_.size());
    const auto taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  /// Reads a number of items, each of which takes at least `item_bytes`.
  std::size_t length(std::size_t item_bytes) {
    const auto count = load<std::uint64_t>(take(sizeof(std::uint64_t)).data());
    require(count <= rest_.size() / item_bytes);
    return count;
  }

  [[nodiscard]] bool done() const noexcept { return rest_.empty(); }

  static void require(bool holds) {
    if (!holds) throw Error("received malformed bytes from another process");
  }

 private:
  std::span<const std::byte> rest_;
};

template <class T>
struct Codec;

template <class T>
concept Encodable = requires(Reader& in) { Codec<T>::decode(in); };

template <class T>
void encode(Encoded& out, const T& value) {
  Codec<T>::encode(out, value);
}

template <class T>
T decode(Reader& in) {
  return Codec<T>::decode(in);
}

/// Pairs and tuples go member by member, even if trivially copyable: a member may be a pointer.
template <class T>
inline constexpr bool is_tuple = false;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;
template <class... Ts>
inline constexpr bool is_tuple<std::tuple<Ts...>> = true;

template <class T>
concept Verbatim = Plain<T> && !is_tuple<T>;

template <Verbatim T>
struct Codec<T> {
  static void encode(Encoded& out, const T& value) {
    append(out, std::as_bytes(std::span(&value, 1)));
  }
  static T decode(Reader& in) { return load<T>(in.take(sizeof(T)).data()); }
};

template <>
struct UVCOLL_EXPORT Codec<std::string> {
  static void encode(Encoded& out, const std::string& text);
  static std::string decode(Reader& in);
};

template <Encodable T>
struct Codec<std::vector<T>> {
  static constexpr bool contiguous = Verbatim<T> && !std::same_as<T, bool>;

  static void encode(Encoded& out, const std::vector<T>& items) {
    detail::encode<std::uint64_t>(out, items.size());
    if constexpr (contiguous) {
      append(out, std::as_bytes(std::span(items.data(), items.size())));
    } else {
      for (const auto& item : items) detail::encode<T>(out, item);
    }
  }

  static std::vector<T> decode(Reader& in) {
    if constexpr (contiguous) {
      auto items = room_for<std::vector<T>>({element_of<T>(), in.length(sizeof(T))});
      const auto bytes = in.take(items.size() * sizeof(T));
      if (!bytes.empty()) std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
      return items;
    } else {
      std::vector<T> items;
      for (auto left = in.length(1); left != 0; --left) items.push_back(detail::decode<T>(in));
      return items;
    }
  }
};

template <template <class...> class Tuple, Encodable... Ts>
  requires is_tuple<Tuple<Ts...>>
struct Codec<Tuple<Ts...>> {
  static void encode(Encoded& out, const Tuple<Ts...>& items) {
    out.emplace_back();  // Even an empty tuple takes a byte, so that lengths can be checked.
    std::apply([&](const Ts&... item) { (detail::encode(out, item), ...); }, items);
  }
  static Tuple<Ts...> decode(Reader& in) {
    in.take(1);
    return Tuple<Ts...>{detail::decode<Ts>(in)...};
  }
};

template <>
struct UVCOLL_EXPORT Codec<Array> {
  static void encode(Encoded& out, const Array& array);
  static Array decode(Reader& in);
};

}  // namespace uvcoll::detail

#pragma GCC visibility pop
