#include "collectives/kernels/reduction.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "base/bytes.hpp"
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

void Reduction::apply_in_ring_order(std::byte* out, std::span<const std::byte* const> by_rank,
                                    Bounds part, const Chunks& chunks) {
  // Every op commutes exactly, and some associate too.
  const bool associates = is_integer(element_.type) || op_ == Op::min || op_ == Op::max;
  if (combiner_ == nullptr && (by_rank.size() == 2 || associates)) {
    apply(out, by_rank, part.size(), true);
    return;
  }
  rotated_.resize(by_rank.size());
  int j = chunks.holding(part.begin);
  for (std::size_t begin = part.begin; begin != part.end; ++j) {
    const std::size_t end = std::min(chunks.offset(j + 1), part.end);
    const std::size_t skipped = (begin - part.begin) * element_.bytes;
    const auto skip = [skipped](const std::byte* operand) { return operand + skipped; };
    const auto after_owner = by_rank.begin() + j + 1;
    std::transform(by_rank.begin(), after_owner,
                   std::transform(after_owner, by_rank.end(), rotated_.begin(), skip), skip);
    apply(out + skipped, rotated_, end - begin, true);
    begin = end;
  }
}

void Reduction::apply_in_float(std::byte* out, std::span<const std::byte* const> operands,
                               std::size_t count, bool complete, InFloat which) const {
  const StandardFloatMode standard_mode;
  const Kernel kernel = find_kernel(DType::float32, op_);
  const Conversions convert = find_conversions(element_.type);
  // Small enough to stay in the first cache.
  std::array<std::byte, 4 * KiB> sum;   // NOLINT(*-member-init): written before it is read.
  std::array<std::byte, 4 * KiB> next;  // NOLINT(*-member-init)
  const std::array<const std::byte*, 2> both{sum.data(), next.data()};
  for (std::size_t at = 0; at != count;) {
    const std::size_t length = std::min(count - at, sum.size() / sizeof(float));
    const std::size_t narrow = at * element_.bytes;
    const std::size_t wide = at * sizeof(float);
    which.first ? copy_bytes(sum.data(), {operands[0] + wide, length * sizeof(float)})
                : convert.widen(sum.data(), operands[0] + narrow, length);
    for (std::size_t k = 1; k != operands.size(); ++k) {
      convert.widen(next.data(), operands[k] + narrow, length);
      kernel(sum.data(), both, length, complete && k + 1 == operands.size() ? divisor_ : 1);
    }
    which.out ? copy_bytes(out + wide, {sum.data(), length * sizeof(float)})
              : convert.narrow(out + narrow, sum.data(), length);
    at += length;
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
