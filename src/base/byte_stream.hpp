#pragma once

// The two ends of a one-way stream of bytes. No call on either ever waits.

#include <cstddef>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/cache.hpp"

namespace uvcoll::detail {

/// Whether a stream may read the writer's memory after `write` has returned.
enum class ZeroCopy : bool { forbidden, allowed };

/// The writing end.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  /// Takes what fits of `head` and then `body`, and returns how many bytes that was.
  virtual std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) = 0;

  /// Whether a zero-copy body has yet to be acknowledged. Until then its memory must not change.
  virtual bool awaits_ack() { return false; }

  /// Starts to fetch the memory that the next write needs.
  virtual void prefetch() const {}
};

/// The reading end.
class StreamReader {
 public:
  virtual ~StreamReader() = default;

  /// Shows up to `most` of the next bytes, at any alignment, until `consume` passes them.
  virtual Bytes peek(std::size_t most) = 0;
  virtual void consume(std::size_t count) = 0;

  /// Moves the next bytes to `into`, which is not empty, and returns how many there were.
  virtual std::size_t read(MutableBytes into) {
    const Bytes shown = peek(into.size());
    into.size() < uncached_bytes / 2 ? copy_bytes(into.data(), shown)
                                     : copy_past_cache(into.data(), shown);
    if (!shown.empty()) consume(shown.size());
    return shown.size();
  }

  /// Marks the end of a body, which the writer waits for if it was zero-copy.
  virtual void acknowledge() {}

  /// Starts to fetch the memory that the next read needs.
  virtual void prefetch() const {}
};

/// What one end of a stream waits for the other to provide.
enum class WaitFor : std::uint8_t { data, room, ack };

}  // namespace uvcoll::detail
