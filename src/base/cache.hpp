#pragma once

// Moving cache lines between cores. None of this changes what is in memory.

#include <cstddef>
#include <cstdint>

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

/// Processors differ in what moves lines fastest.
enum class Processor : std::uint8_t { other, early_zen, zen_5_or_later };

/// Only tests change this, to take every way on any processor.
extern Processor this_processor;

inline bool is_zen() noexcept { return this_processor != Processor::other; }

/// Below this, `memcpy` beats any loop of ours.
inline constexpr std::size_t least_copied_by_lines = 2 * KiB;

/// Whether it is slow to overwrite lines that another core has read, but not written. On an early
/// Zen that takes 4 to 7 times as long. Elsewhere, the next three are a plain copy, or nothing.
inline bool is_slow_to_overwrite(std::size_t bytes) noexcept {
  return bytes >= least_copied_by_lines && this_processor == Processor::early_zen;
}

/// For the only reader of a buffer that its writer will fill again: writes each line as it is.
void dirty_lines(MutableBytes read) noexcept;
/// A copy, and that.
void copy_and_dirty(std::byte* to, MutableBytes from) noexcept;
/// For a buffer that several have read, so that none of them could write it.
void copy_over_read(std::byte* to, Bytes from) noexcept;

/// For an array that is too large to stay in the cache. Only a Zen gains by streaming stores.
void copy_past_cache(std::byte* to, Bytes from) noexcept;

/// An array from this size on has left the cache by the time that it is used.
inline constexpr std::size_t uncached_bytes = 12 * MiB;

}  // namespace uvcoll::detail
