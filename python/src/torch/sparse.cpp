#include "torch/sparse.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/sparse_coo_tensor.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "common/received_array.hpp"
#include "torch/tensor_call.hpp"

namespace uvcoll::python {
namespace {

/// What ranks must agree on, as text that also serves the error when they do not.
std::string describe(const at::Tensor& tensor) {
  return c10::str(tensor.scalar_type(), " ", tensor.sizes(), " with ", tensor.sparse_dim(),
                  " sparse dimensions");
}

/// A rank's part is its description and a NUL, its number of entries, its indices and its values.
at::Tensor pack(const at::Tensor& tensor) {
  const at::Tensor entries = tensor.detach().coalesce();
  const std::string description = describe(entries);
  const std::int64_t count = entries._nnz();
  const at::Tensor indices = entries._indices().contiguous();
  const at::Tensor values = entries._values().contiguous();
  const std::initializer_list<std::pair<const void*, std::size_t>> pieces{
      {description.c_str(), description.size() + 1},
      {&count, sizeof(count)},
      {indices.const_data_ptr(), indices.nbytes()},
      {values.const_data_ptr(), values.nbytes()}};

  std::size_t total = 0;
  for (const auto& [data, bytes] : pieces) total += bytes;
  at::Tensor packed =
      at::empty({static_cast<std::int64_t>(total)}, values.options().dtype(at::kByte));
  auto* next = static_cast<std::byte*>(packed.mutable_data_ptr());
  for (const auto& [data, bytes] : pieces) {
    next = std::copy_n(static_cast<const std::byte*>(data), bytes, next);
  }
  return packed;
}

class PartReader {
 public:
  PartReader(const std::byte* first, std::size_t bytes)
      : rest_(reinterpret_cast<const char*>(first), bytes) {}

  std::string_view text() {
    const std::string_view found = rest_.substr(0, rest_.find('\0'));
    take(found.size() + 1);
    return found;
  }

  at::Tensor tensor(at::IntArrayRef sizes, at::ScalarType type) {
    at::Tensor read = at::empty(sizes, at::TensorOptions(at::kCPU).dtype(type));
    std::ranges::copy(take(read.nbytes()), static_cast<char*>(read.mutable_data_ptr()));
    return read;
  }

 private:
  std::string_view take(std::size_t bytes) {
    if (bytes > rest_.size()) {
      throw MismatchError("all_reduce: another rank gave something other than a sparse tensor");
    }
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  std::string_view rest_;
};

at::Tensor add_up(const ReceivedArray& gathered, const at::Tensor& like) {
  const std::string own = describe(like);
  std::vector<at::Tensor> indices;
  std::vector<at::Tensor> values;
  const std::byte* next = gathered.data.get();
  for (const std::size_t bytes : gathered.parts) {
    PartReader part(std::exchange(next, next + bytes), bytes);
    if (const std::string_view theirs = part.text(); theirs != own) {
      throw MismatchError(c10::str("all_reduce: rank ", indices.size(), " has a sparse ", theirs,
                                   ", and this rank a sparse ", own));
    }
    std::vector<std::int64_t> sizes =
        like.sizes().slice(static_cast<std::size_t>(like.sparse_dim())).vec();
    sizes.insert(sizes.begin(), part.tensor({}, at::kLong).item<std::int64_t>());
    indices.push_back(part.tensor({like.sparse_dim(), sizes.front()}, at::kLong));
    values.push_back(part.tensor(sizes, like.scalar_type()));
  }
  return at::sparse_coo_tensor(at::cat(indices, 1), at::cat(values), like.sizes(), like.options())
      .coalesce();
}

}  // namespace

void post_sparse_all_reduce(Comm& comm, Work& work, const at::Tensor& tensor,
                            const c10d::ReduceOp& op) {
  const bool averages = op.op_ == c10d::ReduceOp::AVG && tensor.is_floating_point();
  if (op.op_ != c10d::ReduceOp::SUM && !averages) {
    refuse(detail::Kind::all_reduce,
           "sparse tensors take only SUM, or AVG if they are floating-point");
  }
  if (!tensor.is_cpu()) refuse(detail::Kind::all_reduce, "the tensor is not on the CPU");

  const at::Tensor packed = pack(tensor);
  work.kept.push_back(packed.storage());
  auto storage = std::make_unique<ReceivedArray>();
  work.epilogue = [&gathered = *storage, tensor, averages] {
    const c10::InferenceMode as_it_was_made(tensor.is_inference());
    const at::NoGradGuard no_grad;
    at::Tensor sum = add_up(gathered, tensor);
    if (averages) sum.div_(static_cast<std::int64_t>(gathered.parts.size()));
    tensor.copy_(sum);
  };
  work.call.post(comm,
                 {.kind = detail::Kind::all_gather,
                  .in = {packed.const_data_ptr(), packed.nbytes()},
                  .owning = true},
                 std::move(storage));
}

}  // namespace uvcoll::python
