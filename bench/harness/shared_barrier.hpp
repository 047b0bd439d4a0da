#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <system_error>

#include "cli/benchmark/timer.hpp"

namespace harness {

using uvcoll::benchmark::Clock;

/// Keeps ranks in step and pools their figures through a shared file, so that no contender's own
/// barrier or reduction has a part in its measurement.
class SharedBarrier final : public uvcoll::benchmark::Barrier {
 public:
  /// `file` must be new for each job.
  SharedBarrier(const std::filesystem::path& file, int rank, int world, bool oversubscribed)
      : rank_(static_cast<std::size_t>(rank)), oversubscribed_(oversubscribed) {
    const auto count = static_cast<std::size_t>(world);
    const std::size_t bytes = count * sizeof(Slot);
    const int descriptor = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void* memory = MAP_FAILED;
    if (descriptor >= 0 && ftruncate(descriptor, static_cast<off_t>(bytes)) == 0) {
      memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    const int error = errno;
    if (descriptor >= 0) close(descriptor);
    if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), file);
    slots_ = {static_cast<Slot*>(memory), count};
  }
  SharedBarrier(const SharedBarrier&) = delete;
  SharedBarrier& operator=(const SharedBarrier&) = delete;
  ~SharedBarrier() { munmap(slots_.data(), slots_.size_bytes()); }

  /// Waits for every rank, and returns the largest of their values.
  double max(double value) {
    const std::size_t side = ++round_ % 2;
    slots_[rank_].values.at(side) = value;
    slots_[rank_].round.store(round_, std::memory_order_release);
    for (const Slot& slot : slots_) {
      // Another rank, or a contender's helper thread, may need this core to finish its call.
      while (slot.round.load(std::memory_order_acquire) < round_) sched_yield();
      value = std::max(value, slot.values.at(side));
    }
    return value;
  }

  void wait() override { max(0); }

  /// Lets all ranks go at one instant.
  Clock::time_point start() override {
    constexpr std::chrono::microseconds time_to_leave{2};
    const double ticks = max(static_cast<double>(Clock::now().time_since_epoch().count()));
    const Clock::time_point last_arrival(Clock::duration(static_cast<Clock::rep>(ticks)));
    // On a shared core a rank starts late, and that wait is part of the collective's time.
    if (oversubscribed_) return last_arrival;
    auto now = Clock::now();
    while (now < last_arrival + time_to_leave) now = Clock::now();
    return now;
  }

  /// How long a cache line takes between the cores of ranks 0 and 1, which must differ.
  double hop_ns() {
    constexpr int batches = 8;
    constexpr int hops = 64;
    std::atomic<std::uint64_t>& ball = slots_.front().ball;
    Clock::duration least = Clock::duration::max();
    for (int batch = 0; rank_ < 2 && batch != batches; ++batch) {
      const auto start = Clock::now();
      for (const std::uint64_t end = hops_ + hops; hops_ != end; hops_ += 2) {
        while (ball.load(std::memory_order_acquire) != hops_ + rank_) continue;
        ball.store(hops_ + rank_ + 1, std::memory_order_release);
      }
      least = std::min(least, Clock::now() - start);
    }
    return max(rank_ < 2 ? std::chrono::duration<double, std::nano>(least).count() / hops : 0);
  }

 private:
  struct alignas(128) Slot {
    std::atomic<std::uint64_t> round;
    std::atomic<std::uint64_t> ball;
    // A rank can be one round ahead of a reader, so rounds alternate between two values.
    std::array<double, 2> values;
  };

  std::span<Slot> slots_;
  std::size_t rank_;
  bool oversubscribed_;
  std::uint64_t round_ = 0;
  std::uint64_t hops_ = 0;
};

}  // namespace harness
