#pragma once

#include <atomic>
#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "common/posted_call.hpp"
#include "torch/global_ranks.hpp"
#include "torch/hook_order.hpp"

namespace uvcoll::python {

/// The handle of one call of the backend.
///
/// Whoever first sees that the call has finished *completes* it: a thread that waits or polls, or a
/// callback thread, which is asked to only if a future, the profiler or an epilogue needs that.
class Work final : public c10d::Work {
 public:
  struct Description {
    c10d::OpType type;
    const char* title;  // In the profiler.
    at::TensorList inputs;
    at::TensorList outputs;
  };

  Work(int rank, std::uint64_t sequence, const Description& description);
  ~Work() override;

  /// Call it once all is posted.
  void start();

  bool isCompleted() override;
  [[nodiscard]] bool isSuccess() const override;
  [[nodiscard]] std::exception_ptr exception() const override;
  bool wait(std::chrono::milliseconds timeout) override;
  /// Withdraws a receive that has no message yet, after which `wait` returns false.
  void abort() override;
  [[nodiscard]] int sourceRank() const override;
  std::vector<at::Tensor> result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  [[nodiscard]] std::uint64_t getSequencenumber() const override { return sequence_; }

  PostedCall call;
  std::vector<c10::Storage> kept;
  std::shared_ptr<const GlobalRanks> global_ranks;  // Null if they are the group's own.
  std::shared_ptr<HookOrder> order;
  /// What is left to do with tensor operations, which the library's thread must not run.
  std::function<void()> epilogue;

 private:
  Work(int rank, std::uint64_t sequence, const Description& description, bool profiles);

  void complete();
  void complete_in_background();
  void settle(c10::ivalue::Future& future) const;

  std::uint64_t sequence_;
  std::vector<at::Tensor> outputs_;
  std::atomic_flag claimed_;
  int source_ = 0;
  // These are guarded by `mutex_`.
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  HookOrder::Hold hold_;
  bool has_looked_for_future_ = false;
};

/// Throws what Python's binding passes on as the signal handler's exception.
[[noreturn]] void throw_python_error();

}  // namespace uvcoll::python
