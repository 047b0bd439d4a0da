#pragma once

// Moving cache lines between cores. None of this changes what is in memory.

#include <cstddef>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// Starts to take a cache line from the other cores.
inline void prefetch_for_writing(const void* line) noexcept {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(line));  // The builtin needs -mprfchw.
#else
  __builtin_prefetch(line, 1);
#endif
}

/// Whether it is slow to overwrite lines that another core has read, but not written. On AMD's Zen
/// that takes 4 to 7 times as long. Only tests change this, to take both ways on any processor.
extern bool overwrites_slowly;

/// Where this is false, what follows is a plain copy, or nothing.
inline bool is_slow_to_overwrite(std::size_t bytes) noexcept {
  return bytes >= 2 * KiB && overwrites_slowly;
}

/// For the only reader of a buffer that its writer will fill again: writes each line as it is.
void dirty_lines(MutableBytes read) noexcept;
/// A copy, and that.
void copy_and_dirty(std::byte* to, MutableBytes from) noexcept;

/// With streaming stores: over what several have read, or into an array that is too large to stay.
void copy_past_cache(std::byte* to, Bytes from) noexcept;

/// An array from this size on has left the cache by the time that it is used.
inline constexpr std::size_t uncached_bytes = 12 * MiB;

}  // namespace uvcoll::detail
