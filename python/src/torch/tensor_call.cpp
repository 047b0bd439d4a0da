#include "torch/tensor_call.hpp"

#include <ATen/ops/empty.h>

#include <cstring>
#include <numeric>
#include <uvcoll/errors.hpp>

#include "common/reduction.hpp"

namespace uvcoll::python {
namespace {

using detail::Kind;

DType type_of(at::ScalarType type) {
  switch (type) {
    case at::kFloat: return DType::float32;
    case at::kDouble: return DType::float64;
    case at::kHalf: return DType::float16;
    case at::kBFloat16: return DType::bfloat16;
    case at::kChar: return DType::int8;
    case at::kShort: return DType::int16;
    case at::kInt: return DType::int32;
    case at::kLong: return DType::int64;
    case at::kByte: return DType::uint8;
    case at::kUInt16: return DType::uint16;
    case at::kUInt32: return DType::uint32;
    case at::kUInt64: return DType::uint64;
    case at::kBool: return detail::bool_type;
    case at::kComplexFloat: return detail::complex64_type;
    case at::kComplexDouble: return detail::complex128_type;
    default: return detail::opaque_type;
  }
}

Op op_of(Kind kind, const c10d::ReduceOp& op) {
  switch (op.op_) {
    case c10d::ReduceOp::SUM:
    case c10d::ReduceOp::PREMUL_SUM: return Op::sum;
    case c10d::ReduceOp::AVG: return Op::mean;
    case c10d::ReduceOp::PRODUCT: return Op::prod;
    case c10d::ReduceOp::MIN: return Op::min;
    case c10d::ReduceOp::MAX: return Op::max;
    case c10d::ReduceOp::BAND: return Op::bit_and;
    case c10d::ReduceOp::BOR: return Op::bit_or;
    case c10d::ReduceOp::BXOR: return Op::bit_xor;
    default: refuse(kind, c10::str("ReduceOp ", static_cast<int>(op.op_), " is not supported"));
  }
}

std::vector<at::Tensor> premultiplied(at::TensorList tensors, const c10d::ReduceOp& op) {
  const auto* given = dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  if (given == nullptr) throw UsageError("this PREMUL_SUM has no factor");
  const at::Scalar factor =
      given->tensor_factor.defined() ? given->tensor_factor.item() : given->double_factor;
  std::vector<at::Tensor> products;
  for (const at::Tensor& tensor : tensors) products.push_back(tensor.detach().mul(factor));
  return products;
}

View view_of(const at::Tensor& tensor, const void* data) {
  const std::int64_t bytes = tensor.element_size();
  View view(const_cast<void*>(data), static_cast<std::size_t>(bytes));
  for (std::int64_t axis = tensor.dim(); axis-- != 0;) {
    view.repeat(static_cast<std::size_t>(tensor.size(axis)), tensor.stride(axis) * bytes);
  }
  return view;
}

bool is_one_block(at::TensorList tensors) {
  const auto* next = static_cast<const std::byte*>(tensors.front().const_data_ptr());
  // Tensors over a buffer of another's may be misaligned.
  if (reinterpret_cast<std::uintptr_t>(next) % tensors.front().itemsize() != 0) return false;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_contiguous() || tensor.const_data_ptr() != next) return false;
    next += tensor.nbytes();
  }
  return true;
}

}  // namespace

void refuse(Kind kind, std::string_view reason) {
  throw UsageError(c10::str(call_name(kind), ": ", reason));
}

Counts counts_of(at::TensorList tensors) {
  Counts counts;
  counts.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors)
    counts.push_back(static_cast<std::size_t>(tensor.numel()));
  return counts;
}

std::size_t TensorCall::admit(at::TensorList tensors) {
  if (tensors.empty()) refuse(call.kind, "the list of tensors is empty");
  if (type_ == at::ScalarType::Undefined) {
    type_ = tensors.front().scalar_type();
    call.element = {static_cast<std::uint32_t>(c10::elementSize(type_)), type_of(type_)};
  }
  std::size_t count = 0;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_cpu())
      refuse(call.kind, c10::str("a tensor is on ", tensor.device(), ", not the CPU"));
    if (tensor.layout() != at::kStrided) {
      refuse(call.kind, c10::str("a tensor has the layout ", tensor.layout(),
                                 "; only all_reduce takes a sparse one, and only COO"));
    }
    if (tensor.is_quantized() || tensor.is_nested() || tensor.is_conj() || tensor.is_neg()) {
      refuse(call.kind, "a tensor is quantized or nested, or a conjugate or negative view");
    }
    if (tensor.scalar_type() != type_) {
      refuse(call.kind, c10::str("one tensor is ", type_, " and another ", tensor.scalar_type()));
    }
    count += static_cast<std::size_t>(tensor.numel());
  }
  return count;
}

/// The storages, since `tensor.data = other` would free one.
void TensorCall::keep(at::TensorList tensors) {
  for (const at::Tensor& tensor : tensors) kept_.push_back(tensor.storage());
}

std::byte* TensorCall::new_staging(std::size_t count) {
  const auto bytes = static_cast<std::int64_t>(count * call.element.bytes);
  const auto options = at::TensorOptions(at::kCPU).dtype(at::kByte);
  return static_cast<std::byte*>(
      kept_.emplace_back(at::empty({bytes}, options).storage()).mutable_data());
}

TensorCall& TensorCall::read(at::TensorList tensors) {
  const std::size_t count = admit(tensors);
  if (is_one_block(tensors)) {
    keep(tensors);
    call.in = {tensors.front().const_data_ptr(), count};
    return *this;
  }
  std::byte* next = new_staging(count);
  call.in = {next, count};
  for (const at::Tensor& tensor : tensors) {
    view_of(tensor, tensor.const_data_ptr()).pack(std::exchange(next, next + tensor.nbytes()));
  }
  return *this;
}

TensorCall& TensorCall::write(at::TensorList tensors) {
  const std::size_t count = admit(tensors);
  keep(tensors);
  for (const at::Tensor& tensor : tensors) tensor.mutable_data_ptr();
  if (is_one_block(tensors)) {
    call.out = {tensors.front().mutable_data_ptr(), count};
    return *this;
  }
  std::byte* const staging = new_staging(count);
  call.out = {staging, count};
  for (const at::Tensor& tensor : tensors) {
    if (staged_for_.emplace_back(view_of(tensor, tensor.const_data_ptr())).has_aliases()) {
      refuse(
          call.kind,
          "an output is expanded, so several of its elements are in one place; use contiguous()");
    }
  }
  // A message may be shorter than its tensor, whose rest must then stay as it is.
  if (call.kind == Kind::recv || call.kind == Kind::recv_any) staged_for_.front().pack(staging);
  return *this;
}

TensorCall& TensorCall::reduce(at::TensorList tensors, const c10d::ReduceOp& op) {
  if (op.op_ == c10d::ReduceOp::PREMUL_SUM) {
    admit(tensors);
    if (!at::isFloatingType(type_) && !at::isComplexType(type_)) {
      refuse(call.kind, c10::str("PREMUL_SUM is for floating-point types, not ", type_));
    }
    read(premultiplied(tensors, op));
  } else {
    read(tensors);
  }
  const Op named = op_of(call.kind, op);
  if (set_op(call, named)) return *this;
  refuse(call.kind, c10::str("tensors of ", type_, " have no ", to_string(named)));
}

void TensorCall::separate(int rank) {
  const std::size_t width = call.element.bytes;
  const auto in = reinterpret_cast<std::uintptr_t>(call.in.data);
  const auto out = reinterpret_cast<std::uintptr_t>(call.out.data);
  if (std::max(in, out) >= std::min(in + (call.in.count * width), out + (call.out.count * width))) {
    return;
  }
  const auto before = [&](const std::optional<Counts>& counts, std::size_t chunk) {
    return width * (counts ? std::reduce(counts->begin(), counts->begin() + rank)
                           : chunk * static_cast<std::size_t>(rank));
  };
  switch (call.kind) {
    case Kind::all_to_all: break;
    case Kind::gather:
    case Kind::all_gather:
      if (in == out + before(recv_counts, call.in.count)) return;
      break;
    case Kind::scatter:
    case Kind::reduce_scatter:
      if (out == in + before(send_counts, call.out.count)) return;
      break;
    default:
      if (in == out) return;
  }
  call.in.data = std::memcpy(new_staging(call.in.count), call.in.data, call.in.count * width);
}

void TensorCall::post_all(std::span<TensorCall> calls, Comm& comm, PostedCall& posted,
                          std::vector<c10::Storage>& kept) {
  for (TensorCall& each : calls) {
    each.separate(comm.rank());
    if (calls.size() > 1)
      each.use([&](const detail::Call& call) { PostedCall::check(comm, call); });
  }
  for (TensorCall& each : calls) {
    kept.insert(kept.end(), std::make_move_iterator(each.kept_.begin()),
                std::make_move_iterator(each.kept_.end()));
    each.use([&](const detail::Call& call) { posted.post(comm, call); });
    if (each.staged_for_.empty()) continue;
    posted.unpack_when_done(each.call.out.data, std::move(each.staged_for_));
  }
}

}  // namespace uvcoll::python
