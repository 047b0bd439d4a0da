#pragma once

#include <utility>

#include "base/cache.hpp"

/// While it lives, cache lines move as on a processor that overwrites them slowly, or as on one
/// that does not, whichever this one is.
class AsIfOverwriting {
 public:
  explicit AsIfOverwriting(bool slowly)
      : before_(std::exchange(uvcoll::detail::overwrites_slowly, slowly && has_instructions())) {}
  AsIfOverwriting(const AsIfOverwriting&) = delete;
  AsIfOverwriting& operator=(const AsIfOverwriting&) = delete;
  ~AsIfOverwriting() { uvcoll::detail::overwrites_slowly = before_; }

 private:
  static bool has_instructions() {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return true;
#endif
  }

  bool before_;
};
