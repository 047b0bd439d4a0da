#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>

#include "transport/link.hpp"

namespace uvcoll::detail {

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
