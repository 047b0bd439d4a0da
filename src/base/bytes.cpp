#include "base/bytes.hpp"

#include <hwy/base.h>

#include <cstdint>

// Sanitizers cannot see into assembly.
#if defined(__x86_64__) && !HWY_IS_ASAN && !HWY_IS_TSAN
#define UVCOLL_STRING_MOVES
#include <cpuid.h>
#include <emmintrin.h>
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

// Streaming stores took a third off such a copy on a Zen 3, and were slower on a Skylake.
void copy_past_cache(std::byte* to, Bytes from) noexcept {
  if (!__builtin_cpu_is("amd") || from.size() < KiB) {
    copy_bytes(to, from);
    return;
  }
  std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % 64;
  copy_few_bytes(to, from.first(at));
  for (; at + 64 <= from.size(); at += 64) {
    for (const std::size_t part : {at, at + 16, at + 32, at + 48}) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[part])));
    }
  }
  _mm_sfence();
  copy_few_bytes(to + at, from.subspan(at));
}

#else

void copy_bulk(std::byte* to, Bytes from) noexcept { std::memcpy(to, from.data(), from.size()); }
void copy_past_cache(std::byte* to, Bytes from) noexcept { copy_bytes(to, from); }

#endif

}  // namespace uvcoll::detail
