#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <uvcoll/detail/codec.hpp>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

inline void expect(bool holds, const char* claim) {
  if (holds) return;
  (void)std::fprintf(stderr, "expected: %s\n", claim);
  std::abort();
}

inline bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

/// What a non-blocking descriptor holds now, up to a page.
inline Encoded read_all(const Descriptor& source) {
  Encoded bytes(4 * KiB);
  const ssize_t count = ::read(source.get(), bytes.data(), bytes.size());
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

/// A fuzzer's bytes, as a series of decisions. Past their end, every number is zero.
class Input {
 public:
  Input(const std::uint8_t* data, std::size_t size) : rest_(std::as_bytes(std::span(data, size))) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  Bytes take(std::size_t most) {
    const Bytes taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T = std::uint8_t>
  T number() {
    T value = 0;
    copy_bytes(mutable_bytes_of(value).data(), take(sizeof(T)));
    return value;
  }

  /// Spends the rest on overwriting, cutting and extending `bytes`. Starting from sound ones, even
  /// a run of seconds gets past a decoder's first checks.
  Encoded damage(Encoded bytes) {
    while (!empty()) {
      const std::size_t at = number<std::uint16_t>() % (bytes.size() + 1);
      const Bytes patch = take(number() % 16U);
      bytes.resize(patch.empty() ? at : std::max(bytes.size(), at + patch.size()));
      copy_bytes(bytes.data() + at, patch);
    }
    return bytes;
  }

  std::string damage(std::string_view text) {
    const Bytes sound = text_bytes(text);
    const Encoded bytes = damage(Encoded(sound.begin(), sound.end()));
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  Bytes rest_;
};

}  // namespace uvcoll::detail
