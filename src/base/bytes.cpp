#include "base/bytes.hpp"

#include <hwy/base.h>

// Sanitizers cannot see into assembly.
#if defined(__x86_64__) && !HWY_IS_ASAN && !HWY_IS_TSAN
#define UVCOLL_STRING_MOVES
#include <cpuid.h>
#endif

namespace uvcoll::detail {

#ifdef UVCOLL_STRING_MOVES

namespace {

bool has_fast_string_moves() noexcept {
  constexpr unsigned erms_bit = 1U << 9U;
  constexpr unsigned fsrm_bit = 1U << 4U;  // Some hypervisors show only this.
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         ((ebx & erms_bit) | (edx & fsrm_bit)) != 0;
}

const bool fast_string_moves = has_fast_string_moves();

}  // namespace

// A string move overwrites whole lines without first fetching them from the other core, which
// vector stores must do. glibc picks it only for some sizes and vendors.
void copy_bulk(std::byte* to, Bytes from) noexcept {
  const std::byte* source = from.data();
  std::size_t count = from.size();
  if (fast_string_moves) {
    asm volatile("rep movsb" : "+D"(to), "+S"(source), "+c"(count) : : "memory");
  } else {
    std::memcpy(to, source, count);
  }
}

#else

void copy_bulk(std::byte* to, Bytes from) noexcept { std::memcpy(to, from.data(), from.size()); }

#endif

}  // namespace uvcoll::detail
