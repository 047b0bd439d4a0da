#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

namespace uvcoll::detail {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <class T>
MutableBytes mutable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

inline Bytes text_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

/// The fastest way to fill cache lines that another core has been reading.
void copy_bulk(std::byte* to, Bytes from) noexcept;

/// Up to 64 bytes, with no call: its two ends are copied in moves of a fixed size, which may
/// overlap.
template <std::size_t move = 32>
[[gnu::always_inline]] inline void copy_few_bytes(std::byte* to, Bytes from) noexcept {
  if (from.size() >= move) {
    std::memcpy(to, from.data(), move);
    std::memcpy(to + (from.size() - move), from.last(move).data(), move);
  } else if constexpr (move > 1) {
    copy_few_bytes<move / 2>(to, from);
  }
}

/// `memcpy`, but for empty spans too.
inline void copy_bytes(std::byte* to, Bytes from) noexcept {
  if (from.size() <= 64) {
    copy_few_bytes(to, from);
  } else if (from.size() < KiB) {
    std::memcpy(to, from.data(), from.size());
  } else {
    copy_bulk(to, from);
  }
}

}  // namespace uvcoll::detail
