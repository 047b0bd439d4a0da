#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// The descriptors that woke a loop, for one that has to look up hundreds.
class ReadySet {
 public:
  ReadySet() { sorted_.reserve(in_advance); }

  void assign(std::span<const Descriptor* const> ready) {
    sorted_.assign(ready.begin(), ready.end());
    std::ranges::sort(sorted_);
  }

  [[nodiscard]] bool contains(const Descriptor* descriptor) const {
    return std::ranges::binary_search(sorted_, descriptor);
  }

 private:
  static constexpr std::size_t in_advance = 128;

  std::vector<const Descriptor*> sorted_;
};

}  // namespace uvcoll::detail
