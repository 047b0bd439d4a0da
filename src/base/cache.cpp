#include "base/cache.hpp"

#include <hwy/base.h>

#include <array>
#include <cstdint>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace uvcoll::detail {
namespace {

constexpr std::size_t line_bytes = 64;

void dirty(volatile std::byte& byte) noexcept {
  const std::byte value = byte;
  byte = value;
}

Processor identify_processor() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();  // This runs before `main`.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
    // Compilers have names only for the families that came before them.
    std::array<unsigned, 4> words{};
    __cpuid(1, words[0], words[1], words[2], words[3]);
    const unsigned family = ((words[0] >> 8U) & 0xFU) + ((words[0] >> 20U) & 0xFFU);
    return family < 0x1A ? Processor::early_zen : Processor::zen_5_or_later;
  }
#endif
  return Processor::other;
}

enum class Stores : bool { cached, streaming };

/// Sanitizers do not see streaming stores.
constexpr Stores past_cache = HWY_IS_ASAN + HWY_IS_TSAN == 0 ? Stores::streaming : Stores::cached;

/// Fills the whole lines of `to` in one pass, in which `then(offset)` follows each.
#ifdef __x86_64__
template <Stores stores, class Then>
[[gnu::target("avx2")]] void copy_lines(std::byte* to, Bytes from, Then then) noexcept {
  std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % line_bytes;
  copy_few_bytes(to, from.first(at));
  for (; at + line_bytes <= from.size(); at += line_bytes) {
    for (const std::size_t half : {at, at + (line_bytes / 2)}) {
      const __m256i value = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&from[half]));
      auto* const place = reinterpret_cast<__m256i*>(to + half);
      stores == Stores::streaming ? _mm256_stream_si256(place, value)
                                  : _mm256_store_si256(place, value);
    }
    then(at);
  }
  if (stores == Stores::streaming) _mm_sfence();  // Or a later flag could overtake them.
  copy_few_bytes(to + at, from.subspan(at));
}
#else
template <Stores stores, class Then>
void copy_lines(std::byte* to, Bytes from, Then /*then*/) noexcept {
  copy_bytes(to, from);
}
#endif

}  // namespace

Processor this_processor = identify_processor();

void dirty_lines(MutableBytes read) noexcept {
  if (!is_slow_to_overwrite(read.size())) return;
  for (std::size_t at = 0; at < read.size(); at += line_bytes) dirty(read[at]);
}

void copy_and_dirty(std::byte* to, MutableBytes from) noexcept {
  is_slow_to_overwrite(from.size())
      ? copy_lines<Stores::cached>(to, from, [from](std::size_t at) { dirty(from[at]); })
      : copy_bytes(to, from);
}

void copy_over_read(std::byte* to, Bytes from) noexcept {
  is_slow_to_overwrite(from.size()) ? copy_past_cache(to, from) : copy_bytes(to, from);
}

void copy_past_cache(std::byte* to, Bytes from) noexcept {
  is_zen() && from.size() >= least_copied_by_lines
      ? copy_lines<past_cache>(to, from, [](std::size_t /*at*/) {})
      : copy_bytes(to, from);
}

}  // namespace uvcoll::detail
