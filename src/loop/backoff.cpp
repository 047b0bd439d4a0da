#include "loop/backoff.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <utility>

namespace uvcoll::detail {
namespace {

/// Yields that take longer than this in all are going to threads with real work to do.
constexpr std::chrono::milliseconds longest_yielding{2};
constexpr long yields_per_sample = 32;

}  // namespace

bool Backoff::yield() noexcept {
  // Most waits on a shared core are over after a yield or two, so those need no clock.
  constexpr int unclocked_yields = 2;
  if (++yields_ == unclocked_yields) first_yield_ = Clock::now();
  if (yields_ > unclocked_yields &&
      (yields_ > most_yields_ || Clock::now() - first_yield_ > longest_yielding)) {
    return false;
  }
  ::sched_yield();

  // Counting cores would be fooled by pinning. Whether yields really switch threads is not.
  static thread_local constinit long yields = 0;
  static thread_local constinit long switches = 0;
  if (++yields % yields_per_sample == 0) {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    const long now = usage.ru_nivcsw;  // NOLINT(*-union-access)
    shares_core = now - std::exchange(switches, now) >= yields_per_sample / 4;
  }
  return true;
}

}  // namespace uvcoll::detail
