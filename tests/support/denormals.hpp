#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <fpu_control.h>
#endif

/// For this thread, as a program linked with -ffast-math does.
inline void flush_denormals_to_zero() {
#if defined(__x86_64__)
  constexpr unsigned inputs_and_results = 0x8040;
  _mm_setcsr(_mm_getcsr() | inputs_and_results);
#elif defined(__aarch64__)
  constexpr fpu_control_t flush_to_zero = 1U << 24U;
  fpu_control_t control = 0;
  _FPU_GETCW(control);
  _FPU_SETCW(control | flush_to_zero);
#endif
}
