#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <span>
#include <system_error>

#include "harness.hpp"

namespace bare {

/// Zeroed memory that later children share, at the same address. It lasts as long as the process.
template <class T>
std::span<T> map_shared(std::size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {static_cast<T*>(memory), count};
}

/// A number on lines of its own: processors fetch them in pairs.
struct alignas(128) Counter {
  std::atomic<std::uint32_t> value;
};

/// What the bare loops' ranks share, and how they wait for each other. Made before they fork.
class Team {
 public:
  explicit Team(const harness::Round& round)
      : world(static_cast<std::size_t>(round.world)),
        yields_(round.oversubscribed),
        // An odd number of pages, or the same place in every slot would fall in one cache set.
        slot_floats_((std::ranges::max(round.sizes) / 8192 * 2 + 5) * 1024),
        slots_(map_shared<float>((world + 1) * slot_floats_)),
        steps_(map_shared<Counter>(world)) {}

  std::size_t world;
  std::size_t rank = 0;

  /// Room for the largest array and more. After the ranks' slots comes one for results.
  [[nodiscard]] float* slot(std::size_t owner) const { return &slots_[owner * slot_floats_]; }

  void await(const std::atomic<std::uint32_t>& counter, std::uint32_t value) const {
    while (static_cast<std::int32_t>(counter.load(std::memory_order_acquire) - value) < 0) {
      if (yields_) sched_yield();
    }
  }

  /// A barrier for two ranks, in which each writes only its own line.
  void meet_partner() {
    steps_[rank].value.store(++step_, std::memory_order_release);
    await(steps_[1 - rank].value, step_);
  }

  /// A barrier, in which the last rank to arrive runs `last` before the others leave.
  template <class Last>
  void meet_all(const Last& last) {
    if (!arrive_last()) return await(released_.value, meetings_);
    last();
    released_.value.store(meetings_, std::memory_order_release);
  }

  /// The same, but the others sleep.
  template <class Last>
  void meet_all_asleep(const Last& last) {
    if (arrive_last()) {
      last();
      released_.value = meetings_;
      futex(FUTEX_WAKE, INT_MAX);
    }
    while (released_.value != meetings_) futex(FUTEX_WAIT, meetings_ - 1);
  }

 private:
  bool arrive_last() {
    return ++arrivals_.value == static_cast<std::uint32_t>(++meetings_ * world);
  }

  void futex(int operation, std::uint32_t value) {
    syscall(SYS_futex, &released_.value, operation, value, nullptr);
  }

  bool yields_;
  std::size_t slot_floats_;
  std::span<float> slots_;
  std::span<Counter> steps_;
  Counter& arrivals_ = map_shared<Counter>(1).front();
  Counter& released_ = map_shared<Counter>(1).front();
  std::uint32_t step_ = 0;
  std::uint32_t meetings_ = 0;
};

/// One rank's arrays.
struct Arrays {
  const float* in;
  float* out;
  std::size_t count;
};

}  // namespace bare
