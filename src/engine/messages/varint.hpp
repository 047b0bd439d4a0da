#pragma once

// Numbers in as few bytes as they need: seven bits in each, and the eighth set if more follow.
// Nothing is checked, so they are only for bytes that never leave the process.

#include <cstddef>
#include <cstdint>

namespace uvcoll::detail {

inline constexpr std::size_t longest_varint = 10;

inline std::size_t varint_size(std::uint64_t value) noexcept {
  std::size_t size = 1;
  for (; value >= 0x80; value >>= 7U) ++size;
  return size;
}

inline void put_varint(std::byte*& to, std::uint64_t value) noexcept {
  for (; value >= 0x80; value >>= 7U) *to++ = static_cast<std::byte>(value | 0x80U);
  *to++ = static_cast<std::byte>(value);
}

inline std::uint64_t take_varint(const std::byte*& from) noexcept {
  auto byte = std::to_integer<std::uint64_t>(*from++);
  std::uint64_t value = byte & 0x7FU;
  for (unsigned shift = 7; byte >= 0x80; shift += 7) {
    byte = std::to_integer<std::uint64_t>(*from++);
    value |= (byte & 0x7FU) << shift;
  }
  return value;
}

}  // namespace uvcoll::detail
