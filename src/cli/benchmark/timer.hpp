#pragma once

// The one place where a call is timed, whichever library makes it.

#include <chrono>
#include <functional>
#include <span>
#include <string>

#include "cli/benchmark/workload.hpp"

namespace uvcoll::benchmark {

using Clock = std::chrono::steady_clock;

/// One library's way to run a workload. It must not outlive the workload.
struct TimedCall {
  std::string name;
  std::function<void()> post;
  /// Empty if the call is blocking.
  std::function<void()> wait = nullptr;
  /// Untimed, once every rank has finished.
  std::function<void()> after = nullptr;
  bool keeps_input = true;
};

/// Keeps the ranks in step between timed calls.
class Barrier {
 public:
  virtual void wait() = 0;
  /// Waits too, and returns the instant from which this rank's time runs.
  virtual Clock::time_point start() = 0;

 protected:
  ~Barrier() = default;
};

struct Sample {
  /// Zero without a sleep, since reading the clock in between would add to the total.
  double post_us = 0;
  double total_us = 0;
};

/// What the measures of overlap put between posting and waiting.
inline constexpr std::chrono::milliseconds overlap_sleep{50};

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// Writes new inputs, posts all of `calls` and then waits for them. `sleep` is not counted.
Sample time_calls(Barrier& barrier, std::span<Workload> workloads, std::span<const TimedCall> calls,
                  std::chrono::milliseconds sleep = {});

}  // namespace uvcoll::benchmark
