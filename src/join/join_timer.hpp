#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <uvcoll/options.hpp>

#include "base/stopwatch.hpp"

namespace uvcoll::detail {

/// Keeps a join's time limit, and logs once what a slow join is waiting for. It does not count the
/// time for which the process was stopped.
class JoinTimer {
 public:
  JoinTimer(int rank, const Options& options);

  [[nodiscard]] std::chrono::milliseconds limit() const noexcept { return limit_; }
  void shorten_to(std::chrono::milliseconds limit) { limit_ = std::min(limit_, limit); }
  /// The limit counts from now.
  void restart() { began_ = watch_.read(); }

  /// Every wait calls this at least once a `Stopwatch::period`. False once time is up, with `extra`
  /// more. `explain` continues "rank 1 is waiting for".
  bool keeps_waiting(const std::function<std::string()>& explain,
                     std::chrono::milliseconds extra = {});
  /// For a call that waits by itself. A thread keeps the time meanwhile, if the job may have one.
  void during(const std::string& explanation, const std::function<void()>& call);

 private:
  int rank_;
  std::chrono::milliseconds limit_;
  bool may_start_thread_;
  Stopwatch watch_;
  Clock::duration began_{};
  bool has_explained_ = false;
};

}  // namespace uvcoll::detail
