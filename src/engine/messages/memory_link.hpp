#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/byte_stream.hpp"

namespace uvcoll::detail {

/// Both ends of a link within one thread: how a rank sends to itself.
class MemoryLink : public StreamWriter, public StreamReader {
 public:
  explicit MemoryLink(std::size_t capacity) : ring_(capacity) {}

  std::size_t write(Bytes head, Bytes body, Lending /*lending*/) override {
    const std::size_t taken = put(head);
    return taken < head.size() ? taken : taken + put(body);
  }

  Bytes peek(std::size_t most) override {
    return Bytes(ring_).subspan(first_, std::min({most, held_, ring_.size() - first_}));
  }

  void consume(std::size_t count) override {
    first_ = (first_ + count) % ring_.size();
    held_ -= count;
  }

  [[nodiscard]] std::size_t held() const noexcept { return held_; }
  [[nodiscard]] std::size_t room() const noexcept { return ring_.size() - held_; }

 private:
  std::size_t put(Bytes bytes) {
    const std::size_t taken = std::min(bytes.size(), room());
    const std::size_t end = (first_ + held_) % ring_.size();
    const std::size_t before_wrap = std::min(taken, ring_.size() - end);
    copy_bytes(ring_.data() + end, bytes.first(before_wrap));
    copy_bytes(ring_.data(), bytes.subspan(before_wrap, taken - before_wrap));
    held_ += taken;
    return taken;
  }

  std::vector<std::byte> ring_;
  std::size_t first_ = 0;
  std::size_t held_ = 0;
};

}  // namespace uvcoll::detail
