#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/clock.hpp"

namespace uvcoll::detail {

/// Measures a wait, less the time for which this process was stopped. Nothing tells a process that
/// it was, so the watch must be read every `period`, and takes a much longer gap for a stop.
class Stopwatch {
 public:
  static constexpr std::chrono::milliseconds period{250};

  Clock::duration read() {
    const Clock::time_point now = Clock::now();
    return counted_ += std::min<Clock::duration>(now - std::exchange(last_read_, now), 2 * period);
  }

  /// After a call that is known to wait, and during which nobody could read the watch.
  void count_whole_gap() {
    const Clock::time_point now = Clock::now();
    counted_ += now - std::exchange(last_read_, now);
  }

  /// What it has left out so far.
  Clock::duration time_stopped() {
    read();
    return last_read_ - began_ - counted_;
  }

 private:
  Clock::time_point began_ = Clock::now();
  Clock::time_point last_read_ = began_;
  Clock::duration counted_{};
};

}  // namespace uvcoll::detail
