#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// 256 bits: a key, a nonce or a proof.
struct Secret {
  static Secret random();
  static Secret hash_of(std::initializer_list<Bytes> parts);
  static std::optional<Secret> from_hex(std::string_view text);

  [[nodiscard]] std::string hex() const;
  /// Of a hash, for an id.
  [[nodiscard]] std::uint64_t first_bits() const;
  /// What only a holder of this key can compute for `message`.
  [[nodiscard]] Secret sign(Bytes message) const;
  /// Takes the same time wherever the two differ.
  [[nodiscard]] bool matches(const Secret& other) const;

  std::array<unsigned char, 32> bits{};
};

}  // namespace uvcoll::detail
