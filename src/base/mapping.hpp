#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"
#include "base/process_hooks.hpp"

namespace uvcoll::detail {

/// Part of a file, mapped to be shared with another process. A forked child gets zeros instead.
class Mapping {
 public:
  Mapping(const Descriptor& file, std::size_t size, std::size_t offset = 0) {
    const ForkLock lock;
    // Not populated: many links carry only headers, and mapping the rest would slow every start.
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                         static_cast<off_t>(offset));
    if (start == MAP_FAILED) throw_errno("map shared memory");
    bytes_ = {static_cast<std::byte*>(start), size};
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    const ForkLock lock;
    ::munmap(bytes_.data(), bytes_.size());
    bytes_ = {};
  }

  [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }

 private:
  /// Not just unmapped: a child that was forked in a reduction function goes on reading.
  void stop_sharing() const noexcept {
    if (bytes_.empty()) return;
    (void)::mmap(bytes_.data(), bytes_.size(), PROT_READ | PROT_WRITE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }

  MutableBytes bytes_;
  ForkHook fork_hook_{[this] { stop_sharing(); }};
};

}  // namespace uvcoll::detail
