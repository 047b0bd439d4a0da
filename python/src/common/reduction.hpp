#pragma once

#include <uvcoll/detail/call.hpp>

namespace uvcoll::python {

/// Makes `call`, which has its element, apply `op`. False if the elements have no such operation,
/// as far as the library itself would not say so.
[[nodiscard]] inline bool set_op(detail::Call& call, Op op) noexcept {
  call.op = op;
  if (call.element.type != detail::bool_type) return call.element.type != detail::opaque_type;
  // These keep every value at 0 or 1, the identities too.
  call.element.type = DType::uint8;
  if (op == Op::sum || op == Op::max) call.op = Op::bit_or;
  if (op == Op::min || op == Op::bit_and) call.op = Op::prod;
  return op != Op::mean;
}

}  // namespace uvcoll::python
