#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <utility>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// A whole file, mapped to be shared with another process.
class Mapping {
 public:
  Mapping(const Descriptor& file, std::size_t size) {
    // Not populated: many links carry only headers, and mapping the rest would slow every start.
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (start == MAP_FAILED) throw_errno("map shared memory");
    bytes_ = {static_cast<std::byte*>(start), size};
  }
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }

 private:
  MutableBytes bytes_;
};

}  // namespace uvcoll::detail
