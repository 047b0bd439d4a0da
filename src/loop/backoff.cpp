#include "loop/backoff.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <utility>

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// Long enough for a rank that is a few milliseconds late, and under 1% of a wait of half a second.
constexpr auto longest_spin = 2500us;
constexpr auto longest_spin_over_quota = 10us;
/// Yields that take longer than this in all are going to threads with real work to do.
constexpr auto longest_yielding = 1ms;
/// Most waits on a shared core are over after so many, however long the others' turns take.
constexpr unsigned fewest_yields = 4;
constexpr unsigned most_yields_over_quota = 20;
constexpr auto attend_every = 50us;

/// How often another thread has taken this one's core since the last call. Counting cores would be
/// fooled by pinning, and this is not.
long new_switches() noexcept {
  static thread_local constinit long switches = 0;
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const long now = usage.ru_nivcsw;  // NOLINT(*-union-access)
  return now - std::exchange(switches, now);
}

}  // namespace

Clock::duration Backoff::waited() noexcept {
  const auto now = Clock::now();
  if (began_ == Clock::time_point()) {
    began_ = now;
    attends_at_ = 2us;
  }
  return now - began_;
}

bool Backoff::is_time_to_attend(Clock::duration waited) noexcept {
  if (waited < attends_at_) return false;
  attends_at_ = waited + attend_every;
  return true;
}

Backoff::Next Backoff::spin_on() noexcept {
  const Clock::duration so_far = waited();
  const auto longest = policy_.over_quota ? longest_spin_over_quota : longest_spin;
  if (policy_.wait == Wait::adaptive && so_far > longest) return Next::sleep;
  if (!is_time_to_attend(so_far)) return Next::look;
  ::sched_yield();
  shares_core = new_switches() != 0;
  spins_allowed_ = yields_ = waits_with_no_yield = 0;
  return Next::attend;
}

Backoff::Next Backoff::share_core() noexcept {
  constexpr unsigned yields_per_sample = 32;
  Next next = Next::look;
  if (++yields_ > fewest_yields) {
    const Clock::duration so_far = waited();
    if (yields_ == fewest_yields + 1) yields_since_ = so_far;
    const bool enough = so_far - yields_since_ > longest_yielding || so_far > longest_spin ||
                        (policy_.over_quota && yields_ > most_yields_over_quota);
    if (policy_.wait == Wait::adaptive && enough) return Next::sleep;
    if (is_time_to_attend(so_far)) next = Next::attend;
  }
  ::sched_yield();
  waits_with_no_yield = 0;
  if (yields_ <= fewest_yields) spins_ = 0;  // Those on this core may have come meanwhile.
  static thread_local constinit unsigned yields = 0;
  if (++yields % yields_per_sample == 0) shares_core = new_switches() >= yields_per_sample / 4;
  return next;
}

}  // namespace uvcoll::detail
