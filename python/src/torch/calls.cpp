// Each call of c10d as calls of the library.

#include <c10/util/ScopeExit.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "torch/backend.hpp"
#include "torch/sparse.hpp"

namespace uvcoll::python {
namespace {

using c10d::OpType;
using detail::Kind;
using WorkPtr = Backend::WorkPtr;

/// c10d has a list here for one process with several GPUs, which no backend serves any more.
template <class T>
const T& only(Kind kind, const std::vector<T>& list) {
  if (list.size() != 1)
    refuse(kind, c10::str("it takes one tensor from each rank, not ", list.size()));
  return list.front();
}

Counts one_for_each(Kind kind, at::TensorList tensors, int world) {
  if (std::ssize(tensors) != world) {
    refuse(kind, c10::str("the list has ", tensors.size(), " tensors, but needs one for each of ",
                          world, " ranks"));
  }
  return counts_of(tensors);
}

void check_equal_chunks(Kind kind, const at::Tensor& whole, const at::Tensor& chunk, int world) {
  if (whole.numel() == chunk.numel() * world) return;
  refuse(kind, c10::str("one tensor has ", whole.numel(), " elements, but must have ", world,
                        " times the other's ", chunk.numel()));
}

void check_pairs(Kind kind, at::TensorList outputs, at::TensorList inputs) {
  if (outputs.size() == inputs.size() && !inputs.empty()) return;
  refuse(kind, c10::str("there are ", inputs.size(), " inputs and ", outputs.size(), " outputs"));
}

/// From the rows for each rank; with none, they are equal.
Counts split_rows(const at::Tensor& tensor, std::vector<std::int64_t> rows, int world) {
  const std::int64_t all = tensor.dim() != 0 ? tensor.size(0) : 1;
  if (rows.empty()) rows.assign(static_cast<std::size_t>(world), all / world);
  const auto fits = [all](std::int64_t count) { return count >= 0 && count <= all; };
  if (std::ssize(rows) != world || !std::ranges::all_of(rows, fits) ||
      c10::sum_integers(rows) != all) {
    refuse(Kind::all_to_all, c10::str("a tensor of ", all, " rows cannot be split into [",
                                      c10::Join(", ", rows), "] for ", world, " ranks"));
  }
  const std::int64_t row_size = all != 0 ? tensor.numel() / all : 0;
  Counts counts;
  for (const std::int64_t count : rows)
    counts.push_back(static_cast<std::size_t>(count * row_size));
  return counts;
}

template <class Options>
int root_of(const Options& options) {
  return static_cast<int>(std::clamp<std::int64_t>(options.rootRank, INT_MIN, INT_MAX));
}

}  // namespace

template <std::invocable<Work&> Post>
WorkPtr Backend::start(const Work::Description& description, Milliseconds timeout, Post post) {
  auto work = c10::make_intrusive<Work>(rank_, ++sequence_, description);
  work->global_ranks = global_ranks_;
  work->order = order_;
  if (!c10d::isP2POp(description.type)) order_->await_turn();
  if (timeout == c10d::kUnsetTimeout) {
    post(*work);
  } else {
    group_.comm().set_timeout(timeout);
    const auto restore = c10::make_scope_exit([this] { group_.comm().set_timeout(timeout_); });
    post(*work);
  }
  work->start();
  return work;
}

WorkPtr Backend::start(const Work::Description& description, Milliseconds timeout,
                       std::span<TensorCall> calls) {
  return start(description, timeout, [&](Work& work) {
    TensorCall::post_all(calls, group_.comm(), work.call, work.kept);
  });
}

// Reductions.

WorkPtr Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (only(Kind::all_reduce, tensors).is_sparse()) return allreduce_sparse(tensors, options);
  return start({OpType::ALLREDUCE, "uvcoll:all_reduce", tensors, tensors}, options.timeout,
               TensorCall(Kind::all_reduce).write(tensors).reduce(tensors, options.reduceOp));
}

WorkPtr Backend::allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) {
  const at::Tensor& tensor = only(Kind::all_reduce, tensors);
  if (!tensor.is_sparse()) return allreduce(tensors, options);
  return start(
      {OpType::_ALLREDUCE_SPARSE, "uvcoll:sparse_all_reduce", tensors, tensors}, options.timeout,
      [&](Work& work) { post_sparse_all_reduce(group_.comm(), work, tensor, options.reduceOp); });
}

WorkPtr Backend::allreduce_coalesced(Tensors& tensors,
                                     const c10d::AllreduceCoalescedOptions& options) {
  return start({OpType::ALLREDUCE_COALESCED, "uvcoll:all_reduce", tensors, tensors},
               options.timeout,
               TensorCall(Kind::all_reduce).write(tensors).reduce(tensors, options.reduceOp));
}

WorkPtr Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  TensorCall call(Kind::reduce, root_of(options));
  if (options.rootRank == rank_) call.write(tensors);
  return start({OpType::REDUCE, "uvcoll:reduce", tensors, tensors}, options.timeout,
               call.reduce(only(Kind::reduce, tensors), options.reduceOp));
}

WorkPtr Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                                const c10d::ReduceScatterOptions& options) {
  const Tensors& list = only(Kind::reduce_scatter, inputs);
  TensorCall call(Kind::reduce_scatter);
  call.send_counts = one_for_each(Kind::reduce_scatter, list, size_);
  return start({OpType::REDUCE_SCATTER, "uvcoll:reduce_scatter", list, outputs}, options.timeout,
               call.write(only(Kind::reduce_scatter, outputs)).reduce(list, options.reduceOp));
}

WorkPtr Backend::reduce_scatter_each(OpType type, at::TensorList outputs, at::TensorList inputs,
                                     const c10d::ReduceScatterOptions& options) {
  check_pairs(Kind::reduce_scatter, outputs, inputs);
  std::vector<TensorCall> calls;
  for (std::size_t i = 0; i != outputs.size(); ++i) {
    check_equal_chunks(Kind::reduce_scatter, inputs[i], outputs[i], size_);
    calls.emplace_back(Kind::reduce_scatter).write(outputs[i]).reduce(inputs[i], options.reduceOp);
  }
  return start({type, "uvcoll:reduce_scatter", inputs, outputs}, options.timeout, std::span(calls));
}

WorkPtr Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                      const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each(OpType::_REDUCE_SCATTER_BASE, output, input, options);
}

WorkPtr Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each(OpType::COALESCED, outputs, inputs, options);
}

// Collectives that only move elements.

WorkPtr Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const at::Tensor& tensor = only(Kind::broadcast, tensors);
  TensorCall call(Kind::broadcast, root_of(options));
  detail::Call& both = call.call;
  if (options.rootRank == rank_) {
    call.read(tensor);
    both.out = {const_cast<void*>(both.in.data), both.in.count};
  } else {
    call.write(tensor);
    both.in = {both.out.data, both.out.count};
  }
  return start({OpType::BROADCAST, "uvcoll:broadcast", tensors, tensors}, options.timeout, call);
}

WorkPtr Backend::allgather(TensorLists& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) {
  const Tensors& list = only(Kind::all_gather, outputs);
  TensorCall call(Kind::all_gather);
  call.recv_counts = one_for_each(Kind::all_gather, list, size_);
  return start({OpType::ALLGATHER, "uvcoll:all_gather", inputs, list}, options.timeout,
               call.write(list).read(only(Kind::all_gather, inputs)));
}

/// `outputs[r]` gets the `inputs` of rank r.
WorkPtr Backend::allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                     const c10d::AllgatherOptions& options) {
  TensorCall call(Kind::all_gather);
  Counts& counts = call.recv_counts.emplace();
  Tensors all;
  for (const Tensors& of_one_rank : outputs) {
    check_pairs(Kind::all_gather, of_one_rank, inputs);
    counts.push_back(static_cast<std::size_t>(c10::sum_integers(counts_of(of_one_rank))));
    all.insert(all.end(), of_one_rank.begin(), of_one_rank.end());
  }
  if (std::ssize(outputs) != size_ ||
      counts_of(outputs[static_cast<std::size_t>(rank_)]) != counts_of(inputs)) {
    refuse(Kind::all_gather,
           "it needs a list of outputs for each rank, this one's like its inputs");
  }
  return start({OpType::ALLGATHER_COALESCED, "uvcoll:all_gather", inputs, all}, options.timeout,
               call.write(all).read(inputs));
}

WorkPtr Backend::all_gather_each(OpType type, at::TensorList outputs, at::TensorList inputs,
                                 const c10d::AllgatherOptions& options) {
  check_pairs(Kind::all_gather, outputs, inputs);
  std::vector<TensorCall> calls;
  for (std::size_t i = 0; i != outputs.size(); ++i) {
    check_equal_chunks(Kind::all_gather, outputs[i], inputs[i], size_);
    calls.emplace_back(Kind::all_gather).write(outputs[i]).read(inputs[i]);
  }
  return start({type, "uvcoll:all_gather", inputs, outputs}, options.timeout, std::span(calls));
}

WorkPtr Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                 const c10d::AllgatherOptions& options) {
  return all_gather_each(OpType::_ALLGATHER_BASE, output, input, options);
}

WorkPtr Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::AllgatherOptions& options) {
  return all_gather_each(OpType::COALESCED, outputs, inputs, options);
}

WorkPtr Backend::gather(TensorLists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  TensorCall call(Kind::gather, root_of(options));
  at::TensorList list;
  if (options.rootRank == rank_) {
    list = only(Kind::gather, outputs);
    call.recv_counts = one_for_each(Kind::gather, list, size_);
    call.write(list);
  }
  return start({OpType::GATHER, "uvcoll:gather", inputs, list}, options.timeout,
               call.read(only(Kind::gather, inputs)));
}

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
WorkPtr Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                    const c10d::GatherOptions& options) {
  TensorCall call(Kind::gather, root_of(options));
  if (options.rootRank == rank_) {
    check_equal_chunks(Kind::gather, output, input, size_);
    call.write(output);
  }
  return start({OpType::GATHER, "uvcoll:gather", input, output}, options.timeout, call.read(input));
}
#endif

WorkPtr Backend::scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ScatterOptions& options) {
  TensorCall call(Kind::scatter, root_of(options));
  call.write(only(Kind::scatter, outputs));
  at::TensorList list;
  if (options.rootRank == rank_) {
    list = only(Kind::scatter, inputs);
    call.send_counts = one_for_each(Kind::scatter, list, size_);
    call.read(list);
  }
  return start({OpType::SCATTER, "uvcoll:scatter", list, outputs}, options.timeout, call);
}

WorkPtr Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  TensorCall call(Kind::all_to_all);
  call.send_counts = one_for_each(Kind::all_to_all, inputs, size_);
  call.recv_counts = one_for_each(Kind::all_to_all, outputs, size_);
  return start({OpType::ALLTOALL, "uvcoll:all_to_all", inputs, outputs}, options.timeout,
               call.write(outputs).read(inputs));
}

WorkPtr Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                               std::vector<std::int64_t>& output_rows,
                               std::vector<std::int64_t>& input_rows,
                               const c10d::AllToAllOptions& options) {
  TensorCall call(Kind::all_to_all);
  call.send_counts = split_rows(input, input_rows, size_);
  call.recv_counts = split_rows(output, output_rows, size_);
  return start({OpType::ALLTOALL_BASE, "uvcoll:all_to_all", input, output}, options.timeout,
               call.write(output).read(input));
}

WorkPtr Backend::barrier(const c10d::BarrierOptions& options) {
  TensorCall call(Kind::barrier);
  return start({OpType::BARRIER, "uvcoll:barrier", {}, {}}, options.timeout, call);
}

// Messages.

WorkPtr Backend::send(Tensors& tensors, int destination, int tag) {
  return start({OpType::SEND, "uvcoll:send", tensors, {}}, c10d::kUnsetTimeout,
               TensorCall(Kind::send, destination, tag).read(only(Kind::send, tensors)));
}

WorkPtr Backend::recv(Tensors& tensors, int source, int tag) {
  return start({OpType::RECV, "uvcoll:recv", tensors, tensors}, c10d::kUnsetTimeout,
               TensorCall(Kind::recv, source, tag).write(only(Kind::recv, tensors)));
}

WorkPtr Backend::recvAnysource(Tensors& tensors, int tag) {
  return start({OpType::RECVANYSOURCE, "uvcoll:recvAnySource", tensors, tensors},
               c10d::kUnsetTimeout,
               TensorCall(Kind::recv_any, 0, tag).write(only(Kind::recv_any, tensors)));
}

}  // namespace uvcoll::python
