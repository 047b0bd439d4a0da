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

/// An op on one element type: a vector kernel, or the caller's own function.
class Reduction {
 public:
  Reduction() = default;
  Reduction(Element element, Op op, int world, Combiner* combiner);

  void set_combiner(Combiner* combiner) noexcept { combiner_ = combiner; }

  /// out = ((operands[0] op operands[1]) op ...), or the op's identity if there are none. `out`
  /// may be one of them. A `complete` mean is divided by the world.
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

 private:
  void fill_identity(std::byte* out, std::size_t count) const;
  void apply_in_passes(Output out, std::span<const std::byte* const> operands, std::size_t count,
                       bool complete) const;
  void apply_combiner(std::byte* out, std::span<const std::byte* const> operands,
                      std::size_t count);

  Element element_;
  Op op_ = Op::sum;
  int divisor_ = 1;
  Kernel kernel_ = nullptr;
  Combiner* combiner_ = nullptr;
  std::vector<std::byte> partial_;
};

}  // namespace uvcoll::detail
