#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// Bytes that are added at one end and taken from the other. Empty, it holds next to no memory.
class ByteQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return bytes_.empty(); }
  [[nodiscard]] Bytes front() const noexcept { return Bytes(bytes_).subspan(taken_); }

  void push(Bytes more) {
    if (taken_ > front().size()) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(taken_));
      taken_ = 0;
    }
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  void pop(std::size_t count) {
    taken_ += count;
    if (taken_ != bytes_.size()) return;
    taken_ = 0;
    bytes_.clear();
    if (bytes_.capacity() > kept_) bytes_.shrink_to_fit();
  }

  /// For one of the few that are used again and again.
  void keep_memory() noexcept { kept_ = SIZE_MAX; }

 private:
  std::vector<std::byte> bytes_;
  std::size_t taken_ = 0;
  std::size_t kept_ = KiB;
};

}  // namespace uvcoll::detail
