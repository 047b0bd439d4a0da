#include "engine/messages/memory_link.hpp"

#include <algorithm>

namespace uvcoll::detail {

std::size_t MemoryLink::write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) {
  const std::size_t taken = put(head);
  return taken < head.size() ? taken : taken + put(body);
}

std::size_t MemoryLink::put(Bytes bytes) {
  const std::size_t taken = std::min(bytes.size(), room());
  const std::size_t end = (first_ + held_) % ring_.size();
  const std::size_t before_wrap = std::min(taken, ring_.size() - end);
  copy_bytes(ring_.data() + end, bytes.first(before_wrap));
  copy_bytes(ring_.data(), bytes.subspan(before_wrap, taken - before_wrap));
  held_ += taken;
  return taken;
}

Bytes MemoryLink::peek(std::size_t most) {
  return Bytes(ring_).subspan(first_, std::min({most, held_, ring_.size() - first_}));
}

void MemoryLink::consume(std::size_t count) {
  first_ = (first_ + count) % ring_.size();
  held_ -= count;
}

}  // namespace uvcoll::detail
