#include "collectives/kernels/reduction.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "collectives/kernels/float_mode.hpp"
#include "collectives/visit_dtype.hpp"

namespace uvcoll::detail {
namespace {

template <class T>
T identity(Op op) {
  if constexpr (std::integral<T>) {
    switch (op) {
      case Op::prod: return 1;
      case Op::min: return std::numeric_limits<T>::max();
      case Op::max: return std::numeric_limits<T>::min();
      case Op::bit_and: return static_cast<T>(-1);
      default: return 0;
    }
  } else {
    switch (op) {
      case Op::prod: return T(1.0F);
      case Op::min: return T(std::numeric_limits<float>::infinity());
      case Op::max: return T(-std::numeric_limits<float>::infinity());
      default: return T(0.0F);
    }
  }
}

}  // namespace

Reduction::Reduction(Element element, Op op, int world, Combiner* combiner)
    : element_(element),
      op_(op),
      divisor_(op == Op::mean ? world : 1),
      kernel_(combiner != nullptr ? nullptr : find_kernel(element.type, op)),
      combiner_(combiner) {}

void Reduction::apply(std::byte* out, std::span<const std::byte* const> operands, std::size_t count,
                      bool complete) {
  const StandardFloatMode standard_mode;
  if (operands.empty()) {
    fill_identity(out, count);
  } else if (combiner_ != nullptr) {
    apply_combiner(out, operands, count);
  } else {
    kernel_(out, operands, count, complete ? divisor_ : 1);
  }
}

void Reduction::fill_identity(std::byte* out, std::size_t count) const {
  visit_dtype(element_.type, [out, count, op = op_]<class T>() {
    const T value = identity<T>(op);
    std::byte* const end = out + (count * sizeof(T));
    for (std::byte* next = out; next != end; next += sizeof(T))
      std::memcpy(next, &value, sizeof(T));
  });
}

void Reduction::apply_combiner(std::byte* out, std::span<const std::byte* const> operands,
                               std::size_t count) {
  // Partial results stay out of `out`, which a later operand may be.
  if (operands.size() > 2) partial_.resize(std::max(partial_.size(), count * element_.bytes));
  const std::byte* so_far = operands[0];
  for (std::size_t k = 1; k != operands.size(); ++k) {
    std::byte* next = k + 1 == operands.size() ? out : partial_.data();
    combiner_->combine(next, so_far, operands[k], count);
    so_far = next;
  }
}

}  // namespace uvcoll::detail
