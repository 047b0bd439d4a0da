#pragma once

#include <cstddef>
#include <cstring>
#include <span>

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

/// The fastest way to fill cache lines that another core has been reading.
void copy_bulk(std::byte* to, Bytes from) noexcept;

/// `memcpy`, but for empty spans too.
inline void copy_bytes(std::byte* to, Bytes from) noexcept {
  if (from.size() >= KiB) {
    copy_bulk(to, from);
  } else if (!from.empty()) {
    std::memcpy(to, from.data(), from.size());
  }
}

}  // namespace uvcoll::detail
