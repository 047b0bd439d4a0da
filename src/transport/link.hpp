#pragma once

// The ends of real links: besides moving bytes, they let a loop sleep until they can.

#include <array>
#include <memory>
#include <vector>

#include "base/byte_stream.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

class LinkWriter : public StreamWriter {
 public:
  /// Arranges for a wake-up once `what` has come. The caller must look once more before sleeping.
  virtual void arm(WaitFor what, Interests& interests) = 0;

  /// Keeps the reader from seeing the writer's memory from now on. Nothing may be written after.
  virtual void cancel_zero_copy() {}
};

class LinkReader : public StreamReader {
 public:
  /// Arranges for a wake-up once there is data. The caller must look once more before sleeping.
  virtual void arm(Interests& interests) = 0;
};

/// A new link: the writer's end, and what the reader needs to make its own.
struct NewLink {
  std::unique_ptr<LinkWriter> writer;
  std::vector<SharedDescriptor> for_reader;
};

/// The reading end of a link whose bytes must be copied out of the kernel.
class BufferedReader : public LinkReader {
 public:
  Bytes peek(std::size_t most) final {
    if (staged_.empty()) {
      const MutableBytes room = std::span(*staging_).first(std::min(most, staging_->size()));
      staged_ = room.first(pull(room));
    }
    return staged_.first(std::min(most, staged_.size()));
  }

  void consume(std::size_t count) final { staged_ = staged_.subspan(count); }

  std::size_t read(MutableBytes into) final {
    return staged_.empty() ? pull(into) : StreamReader::read(into);
  }

 private:
  /// Small enough to be reduced from while it is still in cache.
  using Staging = std::array<std::byte, 128 * KiB>;

  /// Reads what is there, and returns how much that was.
  virtual std::size_t pull(MutableBytes into) = 0;

  std::unique_ptr<Staging> staging_ = std::make_unique_for_overwrite<Staging>();
  Bytes staged_;
};

}  // namespace uvcoll::detail
