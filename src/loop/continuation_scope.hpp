#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "base/fair_mutex.hpp"

namespace uvcoll::detail {

class Executor;

/// Whoever posts calls in an order of its own: a thread, a chain of continuations, or a task.
using Poster = std::uintptr_t;

/// Marks this thread as running the application's code for the library, where it must not wait.
class ContinuationScope {
 public:
  /// `starter` is for a task's first stretch, which runs in the order of whoever started it.
  explicit ContinuationScope(Poster poster, Poster starter = 0) noexcept
      : poster_(poster), starter_(starter), outer_(std::exchange(innermost, this)) {}
  ContinuationScope(const ContinuationScope&) = delete;
  ContinuationScope& operator=(const ContinuationScope&) = delete;
  ~ContinuationScope() { innermost = outer_; }

  static bool active() noexcept { return innermost != nullptr; }
  static Poster poster() noexcept { return active() ? innermost->poster_ : this_thread_id(); }
  static Poster starter() noexcept { return active() ? innermost->starter_ : 0; }

  /// A forked child starts afresh, and may wait for jobs of its own.
  static void forget() noexcept {
    innermost = nullptr;
    next_executors = nullptr;
  }

  /// While this thread runs the continuations of executors that have no driver: those yet to come.
  static inline thread_local constinit std::vector<std::shared_ptr<Executor>>* next_executors =
      nullptr;

 private:
  static inline thread_local constinit const ContinuationScope* innermost = nullptr;

  Poster poster_;
  Poster starter_;
  const ContinuationScope* outer_;
};

}  // namespace uvcoll::detail
