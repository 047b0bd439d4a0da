#pragma once

#include <cstddef>
#include <span>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "collectives/chunks.hpp"
#include "collectives/kernels/kernels.hpp"

namespace uvcoll::detail {

constexpr bool is_integer(DType type) noexcept {
  return type >= DType::int8 && type <= DType::uint64;
}

constexpr bool is_16_bit_float(DType type) noexcept {
  return type == DType::float16 || type == DType::bfloat16;
}

constexpr bool is_complex(DType type) noexcept {
  return type == complex64_type || type == complex128_type;
}

/// Whether the order makes no difference to the result.
constexpr bool is_exact(DType type, Op op) noexcept {
  return op != custom_op && (is_integer(type) || op == Op::min || op == Op::max);
}

/// An op on one element type: a vector kernel, or the caller's own function.
class Reduction {
 public:
  Reduction() = default;
  Reduction(Element element, Op op, int ranks, Combiner* combiner);

  void set_combiner(Combiner* combiner) noexcept { combiner_ = combiner; }

  /// out = ((operands[0] op operands[1]) op ...), or the op's identity if there are none. `out`
  /// may be one of them. A `complete` mean is divided by the number of `ranks`.
  void apply(Output out, std::span<const std::byte* const> operands, std::size_t count,
             bool complete);

  /// The complete sum of every rank's `part` of an array, which is cut into `chunks`. It reorders
  /// `by_rank`.
  void apply_in_ring_order(Output out, std::span<const std::byte*> by_rank, Bounds part,
                           const Chunks& chunks);

  struct InFloat {
    bool first;
    bool out;
  };

  /// `apply` for 16-bit floats, where the first operand or the result is a `float`.
  void apply_in_float(std::byte* out, std::span<const std::byte* const> operands, std::size_t count,
                      bool complete, InFloat which) const;

  /// `apply` in pairwise order, for two or more operands, which cover equally many ranks unless
  /// `ranks` says otherwise. Here `which.first` goes for all operands.
  void apply_pairwise(Output out, std::span<const std::byte* const> operands,
                      std::span<const int> ranks, std::size_t count, bool complete, InFloat which);

 private:
  [[nodiscard]] bool associates() const noexcept { return is_exact(element_.type, op_); }
  void apply_pairwise_in_passes(Output out, std::span<const std::byte* const> operands,
                                std::span<const int> ranks, std::size_t count, int divisor,
                                InFloat which);
  void fill_identity(std::byte* out, std::size_t count) const;
  void apply_in_passes(Output out, std::span<const std::byte* const> operands, std::size_t count,
                       bool complete) const;
  void apply_combiner(std::byte* out, std::span<const std::byte* const> operands,
                      std::size_t count);

  Element element_;
  Op op_ = Op::sum;
  int divisor_ = 1;
  std::size_t scalars_ = 1;  // What the kernels count in one element.
  Kernel kernel_ = nullptr;
  Kernel pairwise_kernel_ = nullptr;
  Combiner* combiner_ = nullptr;
  std::vector<std::byte> partial_;
};

}  // namespace uvcoll::detail
