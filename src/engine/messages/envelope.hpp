#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <uvcoll/array.hpp>
#include <uvcoll/detail/call.hpp>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// The largest message that may be sent before its receive is posted.
inline constexpr std::size_t eager_limit = 64 * KiB;
/// A receiver returns credit for what it has read in batches of this much.
inline constexpr std::size_t credit_batch = 256 * KiB;
/// What a sender may have outstanding: 1 MiB unread, one message more, and a batch not yet
/// returned.
inline constexpr std::size_t credit_window = (1 * MiB) + eager_limit + credit_batch;

/// What comes before each body on a message link.
struct Envelope {
  enum class Type : std::uint8_t {
    eager,     // A small message, with its body.
    announce,  // A message without its body.
    grant,     // The answer to that, once its receive is posted.
    body,      // The answer to that.
    credit,    // `count` bytes of eager messages have been received.
    late,  // The body of a small message that was announced for lack of credit, which has now come.
  };

  /// For `dimensions`: a vector, not an `Array`.
  static constexpr std::uint16_t flat = UINT16_MAX;

  [[nodiscard]] Element element() const noexcept { return {element_bytes, element_type}; }
  [[nodiscard]] std::size_t bytes() const noexcept { return count * element_bytes; }
  /// Even an empty message takes memory, so none is free.
  [[nodiscard]] std::size_t cost() const noexcept { return bytes() == 0 ? 1 : bytes(); }
  [[nodiscard]] std::size_t lengths() const noexcept { return dimensions == flat ? 0 : dimensions; }

  Type type = Type::eager;
  DType element_type = opaque_type;
  std::uint16_t dimensions = flat;  // This many lengths follow.
  std::uint32_t element_bytes = 1;
  std::int64_t tag = 0;
  std::uint64_t count = 0;
  std::uint64_t id = 0;
};

/// An envelope and its shape, as they lie on the link.
struct MessageHeader {
  [[nodiscard]] std::span<const std::size_t> shape() const {
    return std::span(lengths).first(envelope.lengths());
  }
  [[nodiscard]] std::size_t size() const { return sizeof(Envelope) + shape().size_bytes(); }
  [[nodiscard]] Bytes bytes() const { return bytes_of(*this).first(size()); }

  Envelope envelope;
  std::array<std::size_t, Array::max_dimensions> lengths;
};

}  // namespace uvcoll::detail
