#pragma once

#include <torch/version.h>

#include <atomic>
#include <concepts>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "common/group.hpp"
#include "torch/tensor_call.hpp"
#include "torch/work.hpp"

namespace uvcoll::python {

/// A process group as a job of its own, since PyTorch makes one without the ranks outside it.
///
/// Where PyTorch has renamed a method, this has the old name, which the new one calls.
class Backend final : public c10d::Backend {
 public:
  using Tensors = std::vector<at::Tensor>;
  using TensorLists = std::vector<Tensors>;
  using WorkPtr = c10::intrusive_ptr<c10d::Work>;
  using Milliseconds = std::chrono::milliseconds;

  /// `global_ranks` is empty for the default group, and where they are not known.
  Backend(c10d::Store& store, int rank, int world, Milliseconds timeout,
          GlobalRanks global_ranks = {});
  Backend(Comm comm, Milliseconds timeout, GlobalRanks global_ranks);

  // The group: backend.cpp.

  [[nodiscard]] const std::string getBackendName() const override { return "uvcoll"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(Milliseconds timeout) override;
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return sequence_; }
  [[nodiscard]] bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;
  c10::intrusive_ptr<c10d::Backend> merge(const c10::intrusive_ptr<c10d::Store>& store,
                                          const c10::intrusive_ptr<Options>& options,
                                          const int& rank, const int& world) override;
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
  [[nodiscard]] bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& options) override;
#endif
  bool supportsTensorAlloc(c10::DeviceIndex /*index*/) override { return true; }
  at::Tensor allocateTensor(long count, at::TensorOptions options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) override;
  void abort() override;
  void shutdown() override;

  // Its calls: calls.cpp.

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override;
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkPtr reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;
  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkPtr allgather(TensorLists& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;
  WorkPtr gather(TensorLists& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
  WorkPtr gather_into_tensor(at::Tensor& output, at::Tensor& input,
                             const c10d::GatherOptions& options) override;
#endif
  WorkPtr scatter(Tensors& outputs, TensorLists& inputs,
                  const c10d::ScatterOptions& options) override;
  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;
  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input,
                        std::vector<std::int64_t>& output_rows,
                        std::vector<std::int64_t>& input_rows,
                        const c10d::AllToAllOptions& options) override;
  WorkPtr barrier(const c10d::BarrierOptions& options) override;
  WorkPtr send(Tensors& tensors, int destination, int tag) override;
  WorkPtr recv(Tensors& tensors, int source, int tag) override;
  WorkPtr recvAnysource(Tensors& tensors, int tag) override;

 private:
  [[nodiscard]] GlobalRanks global_ranks_of(const std::vector<int>& ranks) const;

  /// Runs `post(work)` with the call's own timeout, if it has one.
  template <std::invocable<Work&> Post>
  WorkPtr start(const Work::Description& description, Milliseconds timeout, Post post);
  WorkPtr start(const Work::Description& description, Milliseconds timeout,
                std::span<TensorCall> calls);
  WorkPtr start(const Work::Description& description, Milliseconds timeout, TensorCall& call) {
    return start(description, timeout, std::span(&call, 1));
  }

  WorkPtr all_gather_each(c10d::OpType type, at::TensorList outputs, at::TensorList inputs,
                          const c10d::AllgatherOptions& options);
  WorkPtr reduce_scatter_each(c10d::OpType type, at::TensorList outputs, at::TensorList inputs,
                              const c10d::ReduceScatterOptions& options);

  Group group_;
  Group monitor_;  // For `monitoredBarrier`, whose messages must not meet the program's.
  std::shared_ptr<const GlobalRanks> global_ranks_;
  std::shared_ptr<HookOrder> order_ = HookOrder::of_process();
  std::atomic<Milliseconds> timeout_;
  std::atomic<std::uint64_t> sequence_ = 0;
};

}  // namespace uvcoll::python
