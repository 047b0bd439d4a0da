#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// Uninitialised bytes from a memory resource. A `std::pmr::vector` would clear them first, and
/// copies them one at a time unless the optimiser sees through its allocator.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  ByteBuffer(std::size_t size, std::pmr::memory_resource& memory)
      : data_(size == 0 ? nullptr : static_cast<std::byte*>(memory.allocate(size)),
              {&memory, size}) {}

  [[nodiscard]] MutableBytes bytes() const noexcept {
    return {data_.get(), data_ ? data_.get_deleter().size : 0};
  }

 private:
  struct GiveBack {
    void operator()(std::byte* data) const noexcept { memory->deallocate(data, size); }

    std::pmr::memory_resource* memory;
    std::size_t size;
  };

  std::unique_ptr<std::byte, GiveBack> data_;
};

}  // namespace uvcoll::detail
