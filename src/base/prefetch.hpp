#pragma once

namespace uvcoll::detail {

/// Starts to take a cache line from the other cores.
inline void prefetch_for_writing(const void* line) noexcept {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(line));  // The builtin needs -mprfchw.
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace uvcoll::detail
