#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/clock.hpp"

namespace uvcoll::detail {

/// Never zero, and the same in a forked child.
inline std::uintptr_t this_thread_id() noexcept {
  return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
}

/// A mutex whose holder can tell that others want it. A spinning thread that only unlocked and
/// locked again would nearly always win, and starve them.
///
/// Unlocking is a plain store, since a locked one shows in the smallest calls. It may then miss a
/// contender that comes at that very moment, so contenders also look again by themselves.
class FairMutex {
 public:
  /// Throws a `UsageError` where it would wait for ever: it is sealed, or this thread holds it.
  void lock() {
    if (!try_lock()) contend(std::nullopt);
  }

  bool try_lock_until(Clock::time_point deadline) { return try_lock() || contend(deadline); }

  bool try_lock() noexcept {
    std::uintptr_t nobody = 0;
    return holder_.compare_exchange_strong(nobody, this_thread_id(), std::memory_order_acquire,
                                           std::memory_order_relaxed);
  }

  void unlock() noexcept {
    // Read first: the next holder may destroy the mutex.
    contended() ? hand_over() : holder_.store(0, std::memory_order_release);
  }

  /// For the holder: lets any contenders have their turn first.
  void give_way() {
    if (contended()) step_back();
  }

  [[nodiscard]] bool held_here() const noexcept {
    return holder_.load(std::memory_order_relaxed) == this_thread_id();
  }

  /// Gives up what it guards for good, since that may be half changed: nobody gets the lock again.
  /// For the holder, or for the only thread of a forked child.
  void seal(const char* reason) noexcept;
  [[nodiscard]] bool sealed() const noexcept { return seal_reason_.load() != nullptr; }
  /// Throws what `lock` would, if it is sealed.
  void check_seal() const {
    if (sealed()) throw_sealed();
  }

 private:
  [[nodiscard]] bool contended() const noexcept {
    return contenders_.load(std::memory_order_relaxed) != 0;
  }

  bool contend(Deadline deadline);
  [[noreturn]] void throw_sealed() const;
  void hand_over() noexcept;
  void step_back();

  std::atomic<std::uintptr_t> holder_ = 0;
  std::atomic<int> contenders_ = 0;
  std::atomic<const char*> seal_reason_ = nullptr;
};

using Lock = std::unique_lock<FairMutex>;

}  // namespace uvcoll::detail
