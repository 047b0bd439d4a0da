#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace uvcoll::detail {

/// Rounds to nearest, keeps denormals and traps nothing for as long as it lives. These modes are
/// per thread, and any of the application's threads may run a kernel.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

#ifdef __x86_64__
  StandardFloatMode() noexcept : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(standard);
  }
  ~StandardFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned standard = 0x1f80;
  static constexpr unsigned sticky_flags = 0x3f;

  [[nodiscard]] bool differs() const noexcept { return (saved_ & ~sticky_flags) != standard; }

  unsigned saved_;
#else
  StandardFloatMode() noexcept {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace uvcoll::detail
