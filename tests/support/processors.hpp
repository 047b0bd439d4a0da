#pragma once

#include <array>
#include <utility>

#include "base/cache.hpp"

inline constexpr std::array processors{uvcoll::detail::Processor::other,
                                       uvcoll::detail::Processor::early_zen,
                                       uvcoll::detail::Processor::zen_5_or_later};

/// While it lives, cache lines move as on the given processor, whichever this one is.
class AsIfOn {
 public:
  using Processor = uvcoll::detail::Processor;

  explicit AsIfOn(Processor processor)
      : before_(std::exchange(uvcoll::detail::this_processor,
                              has_instructions() ? processor : Processor::other)) {}
  AsIfOn(const AsIfOn&) = delete;
  AsIfOn& operator=(const AsIfOn&) = delete;
  ~AsIfOn() { uvcoll::detail::this_processor = before_; }

 private:
  static bool has_instructions() {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return true;
#endif
  }

  Processor before_;
};
