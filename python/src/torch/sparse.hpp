#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "torch/work.hpp"

namespace uvcoll::python {

/// Gathers every rank's entries of a COO tensor. `work` then adds them up, the same on all ranks.
void post_sparse_all_reduce(Comm& comm, Work& work, const at::Tensor& tensor,
                            const c10d::ReduceOp& op);

}  // namespace uvcoll::python
