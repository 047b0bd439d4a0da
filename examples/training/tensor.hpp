// Storage for weights, gradients and optimizer state, which counts what is really allocated.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

namespace training {

struct MemoryUse {
  std::size_t bytes = 0;
  std::size_t peak_bytes = 0;
};

/// Of all the tensors in this process. Only a rank's main thread makes and frees them.
inline MemoryUse tensor_memory;

template <class T>
struct CountingAllocator {
  using value_type = T;

  T* allocate(std::size_t count) {
    T* const memory = std::allocator<T>().allocate(count);
    tensor_memory.bytes += count * sizeof(T);
    tensor_memory.peak_bytes = std::max(tensor_memory.peak_bytes, tensor_memory.bytes);
    return memory;
  }

  void deallocate(T* memory, std::size_t count) {
    std::allocator<T>().deallocate(memory, count);
    tensor_memory.bytes -= count * sizeof(T);
  }

  bool operator==(const CountingAllocator&) const = default;
};

using Tensor = std::vector<float, CountingAllocator<float>>;

/// `clear` would keep the memory.
inline void release(Tensor& tensor) { tensor = Tensor(); }

}  // namespace training
