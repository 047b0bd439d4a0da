#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <uvcoll/detail/call.hpp>

#include "engine/failure.hpp"

namespace uvcoll::detail {

/// Lets a job be failed while the application's reduction function runs, and so holds the job's
/// lock in the middle of a call. It needs no lock.
class ReductionWatch {
 public:
  /// Stands in for one call's function.
  struct Watched final : Combiner {
    void combine(std::byte* out, const std::byte* left, const std::byte* right,
                 std::size_t count) override {
      {
        const Running running(*watch);
        function->combine(out, left, right, count);
      }
      if (const Failure* failure = watch->failure_) throw FailureFound(*failure);
    }

    void fill_blank(std::byte* out, std::size_t count) override {
      function->fill_blank(out, count);
    }

    ReductionWatch* watch = nullptr;
    Combiner* function = nullptr;
  };

  ReductionWatch() = default;
  ReductionWatch(const ReductionWatch&) = delete;
  ReductionWatch& operator=(const ReductionWatch&) = delete;
  ~ReductionWatch() { const std::unique_ptr<Failure> owned(failure_); }

  /// Whether this thread is in the reduction function of any job.
  static bool inside_function() noexcept { return depth != 0; }

  /// Fails the job when its reduction function next returns. True if one is running now.
  bool fail_after_function(const Failure& failure) {
    auto owned = std::make_unique<Failure>(failure);
    Failure* none = nullptr;
    if (failure_.compare_exchange_strong(none, owned.get())) (void)owned.release();
    return running_;
  }

 private:
  struct Running {
    explicit Running(ReductionWatch& given) : watch(given) { watch.running_ = true, ++depth; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { watch.running_ = false, --depth; }

    ReductionWatch& watch;
  };

  static inline thread_local constinit int depth = 0;

  std::atomic<bool> running_ = false;
  std::atomic<Failure*> failure_ = nullptr;
};

}  // namespace uvcoll::detail
