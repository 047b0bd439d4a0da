#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// 256 bits: a key, a nonce or a hash.
struct Secret {
  static Secret random();
  static Secret hash_of(std::initializer_list<Bytes> parts);

  [[nodiscard]] std::string hex() const;
  /// Of a hash, for an id.
  [[nodiscard]] std::uint64_t first_bits() const;

  std::array<unsigned char, 32> bits{};
};

}  // namespace uvcoll::detail
