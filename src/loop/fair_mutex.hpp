#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace uvcoll::detail {

/// A mutex whose holder can tell that others want it. A spinning thread that only unlocked and
/// locked again would nearly always win, and starve them.
///
/// Unlocking is a plain store, since a locked one shows in the smallest calls. It may then miss a
/// contender that comes at that very moment, so contenders also look again by themselves.
class FairMutex {
 public:
  void lock() noexcept {
    if (locked_.exchange(1, std::memory_order_acquire) != 0) contend();
  }

  void unlock() noexcept {
    const bool wanted = contended();  // Read first: the next holder may destroy the mutex.
    locked_.store(0, std::memory_order_release);
    if (wanted) wake_contender();
  }

  /// For the holder: lets any contenders have their turn first.
  void give_way() noexcept {
    if (contended()) step_back();
  }

 private:
  [[nodiscard]] bool contended() const noexcept {
    return contenders_.load(std::memory_order_relaxed) != 0;
  }

  void contend() noexcept;
  void wake_contender() noexcept;
  void step_back() noexcept;

  std::atomic<std::uint32_t> locked_ = 0;
  std::atomic<int> contenders_ = 0;
};

using Lock = std::unique_lock<FairMutex>;

}  // namespace uvcoll::detail
