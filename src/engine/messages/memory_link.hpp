#pragma once

#include <cstddef>
#include <vector>

#include "base/byte_stream.hpp"

namespace uvcoll::detail {

/// Both ends of a link within one thread: how a rank sends to itself.
class MemoryLink : public StreamWriter, public StreamReader {
 public:
  explicit MemoryLink(std::size_t capacity) : ring_(capacity) {}

  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) override;
  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;

  [[nodiscard]] std::size_t held() const noexcept { return held_; }
  [[nodiscard]] std::size_t room() const noexcept { return ring_.size() - held_; }

 private:
  std::size_t put(Bytes bytes);

  std::vector<std::byte> ring_;
  std::size_t first_ = 0;
  std::size_t held_ = 0;
};

}  // namespace uvcoll::detail
