#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace uvcoll::detail {

/// A mutex whose holder can tell that others want it. A spinning thread that only unlocked and
/// locked again would nearly always win, and starve them.
class FairMutex {
 public:
  void lock() {
    if (mutex_.try_lock()) return;
    contenders_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    contenders_.fetch_sub(1, std::memory_order_relaxed);
  }

  void unlock() { mutex_.unlock(); }

  /// For the holder: lets any contenders have their turn first.
  void give_way() {
    if (!contended()) return;
    unlock();
    for (int yields = 0; yields != most_yields && contended(); ++yields) std::this_thread::yield();
    lock();
  }

 private:
  static constexpr int most_yields = 1000;

  [[nodiscard]] bool contended() const { return contenders_.load(std::memory_order_relaxed) != 0; }

  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;
};

using Lock = std::unique_lock<FairMutex>;

}  // namespace uvcoll::detail
