#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "common/posted_call.hpp"

namespace uvcoll::python {

using Counts = std::vector<std::size_t>;

[[noreturn]] void refuse(detail::Kind kind, std::string_view reason);

/// The number of elements in each.
Counts counts_of(at::TensorList tensors);

/// A call whose memory is tensors. A list stands for its tensors' elements, in logical order.
///
/// The library works on tensors where they lie if they are contiguous, and follow each other.
/// Otherwise it works on a copy.
class TensorCall {
 public:
  explicit TensorCall(detail::Kind kind, int peer = 0, int tag = 0)
      : call{.kind = kind, .peer = peer, .tag = tag} {}

  /// Write first: a tensor that shares its memory lazily then gets its own, and moves.
  TensorCall& write(at::TensorList tensors);
  TensorCall& read(at::TensorList tensors);
  /// Reads the operands of `op`.
  TensorCall& reduce(at::TensorList tensors, const c10d::ReduceOp& op);

  /// Posts all or none, and adds what must live until they end to `kept`.
  static void post_all(std::span<TensorCall> calls, Comm& comm, PostedCall& posted,
                       std::vector<c10::Storage>& kept);

  detail::Call call;
  std::optional<Counts> send_counts;
  std::optional<Counts> recv_counts;

 private:
  /// Checks the tensors, and returns how many elements they have.
  std::size_t admit(at::TensorList tensors);
  void keep(at::TensorList tensors);
  std::byte* new_staging(std::size_t count);
  /// Copies the input if it overlaps the output other than as the library allows, which is with
  /// one as the chunk of `rank` in the other.
  void separate(int rank);

  template <class Use>
  void use(Use with_counts) const {
    const detail::CallLists lists{.send_counts = send_counts, .recv_counts = recv_counts};
    with_counts(send_counts || recv_counts ? call.with(lists) : call);
  }

  at::ScalarType type_ = at::ScalarType::Undefined;
  c10::SmallVector<c10::Storage, 2> kept_;
  std::vector<View> staged_for_;
};

}  // namespace uvcoll::python
