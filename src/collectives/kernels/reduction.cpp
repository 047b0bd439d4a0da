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

constexpr std::size_t operands_per_pass = 4;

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

constexpr DType scalar_type(DType type) {
  if (!is_complex(type)) return type;
  return type == complex64_type ? DType::float32 : DType::float64;
}

}  // namespace

Reduction::Reduction(Element element, Op op, int ranks, Combiner* combiner)
    : element_(element), op_(op), divisor_(op == Op::mean ? ranks : 1), combiner_(combiner) {
  if (combiner != nullptr) return;
  const DType type = scalar_type(element.type);
  if (is_complex(element.type) && op == Op::prod) {
    kernel_ = find_complex_product(type);
    return;
  }
  scalars_ = is_complex(element.type) ? 2 : 1;
  kernel_ = find_kernel(type, op);
  pairwise_kernel_ = find_pairwise_kernel(type, op);
}

void Reduction::apply(Output out, std::span<const std::byte* const> operands, std::size_t count,
                      bool complete) {
  const StandardFloatMode standard_mode;
  const bool many = operands.size() > 2 * operands_per_pass && count * element_.bytes > 256;
  if (!operands.empty() && combiner_ == nullptr && !(many && is_16_bit_float(element_.type))) {
    many ? apply_in_passes(out, operands, count, complete)
         : kernel_(out, operands, count * scalars_, complete ? divisor_ : 1);
    return;
  }
  if (operands.empty()) {
    fill_identity(out.data, count);
  } else if (combiner_ != nullptr) {
    apply_combiner(out.data, operands, count);
  } else {
    apply_in_float(out.data, operands, count, complete, {});
  }
  if (out.copy != nullptr) copy_bytes(out.copy, {out.data, count * element_.bytes});
}

void Reduction::apply_in_ring_order(Output out, std::span<const std::byte*> by_rank, Bounds part,
                                    const Chunks& chunks) {
  // Every op commutes exactly, and some associate too.
  if (associates() || (combiner_ == nullptr && by_rank.size() == 2)) {
    apply(out, by_rank, part.size(), true);
    return;
  }
  int j = chunks.holding(part.begin);
  std::ranges::rotate(by_rank, by_rank.begin() + j);
  for (std::size_t begin = part.begin; begin != part.end; ++j) {
    const std::size_t count = std::min(chunks.offset(j + 1), part.end) - begin;
    std::ranges::rotate(by_rank, by_rank.begin() + 1);
    apply(out, by_rank, count, true);
    for (const std::byte*& operand : by_rank) operand += count * element_.bytes;
    out = out + count * element_.bytes;
    begin += count;
  }
}

/// A processor prefetches only a few streams, and a hundred would evict each other from its cache.
[[gnu::noinline]] void Reduction::apply_in_passes(Output out,
                                                  std::span<const std::byte* const> operands,
                                                  std::size_t count, bool complete) const {
  std::array<std::byte, 8 * KiB> sum;  // NOLINT(*-member-init): written before it is read.
  const std::size_t bytes = count * element_.bytes;
  for (std::size_t at = 0; at < bytes; at += sum.size()) {
    const std::size_t length = std::min(bytes - at, sum.size()) / element_.bytes;
    std::array<const std::byte*, 1 + operands_per_pass> pass{operands[0] + at};
    for (auto rest = operands.subspan(1); !rest.empty(); pass[0] = sum.data()) {
      const std::size_t more = std::min(rest.size(), operands_per_pass);
      for (std::size_t k = 0; k != more; ++k) pass[k + 1] = rest[k] + at;
      rest = rest.subspan(more);
      kernel_(rest.empty() ? out + at : Output{sum.data()}, std::span(pass).first(1 + more),
              length * scalars_, complete && rest.empty() ? divisor_ : 1);
    }
  }
}

[[gnu::noinline]] void Reduction::apply_in_float(std::byte* out,
                                                 std::span<const std::byte* const> operands,
                                                 std::size_t count, bool complete,
                                                 InFloat which) const {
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
      kernel({sum.data()}, both, length, complete && k + 1 == operands.size() ? divisor_ : 1);
    }
    which.out ? copy_bytes(out + wide, {sum.data(), length * sizeof(float)})
              : convert.narrow(out + narrow, sum.data(), length);
    at += length;
  }
}

void Reduction::fill_identity(std::byte* out, std::size_t count) const {
  if (combiner_ != nullptr) {
    combiner_->fill_blank(out, count);
    return;
  }
  // A sum's is zero bits in every type, which is several times as quick. So is an imaginary part.
  if (op_ == Op::sum || is_complex(element_.type))
    std::fill_n(out, count * element_.bytes, std::byte{0});
  if (op_ == Op::sum) return;
  visit_dtype(scalar_type(element_.type), [out, count, op = op_, step = element_.bytes]<class T>() {
    const T value = identity<T>(op);
    for (std::size_t i = 0; i != count; ++i) std::memcpy(out + (i * step), &value, sizeof(T));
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
