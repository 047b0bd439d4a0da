#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <uvcoll/options.hpp>
#include <uvcoll/types.hpp>

namespace uvcoll::detail {

/// Where a result goes, and a copy of it if that is not null.
struct Output {
  Output operator+(std::size_t bytes) const noexcept {
    return {data + bytes, copy == nullptr ? nullptr : copy + bytes};
  }

  std::byte* data;
  std::byte* copy = nullptr;
};

/// out = ((operands[0] op operands[1]) op ...) / divisor, for two or more operands at any
/// alignment, of which one may be `out`, and one its copy.
///
/// 16-bit floats are accumulated in `float` and rounded once. Any NaN comes out as the one positive
/// quiet NaN, which makes every op exactly commutative, on every instruction set.
using Kernel = void (*)(Output out, std::span<const std::byte* const> operands, std::size_t count,
                        int divisor);

/// Between a 16-bit float and `float`, as a kernel converts.
struct Conversions {
  void (*widen)(std::byte* out, const std::byte* in, std::size_t count);
  void (*narrow)(std::byte* out, const std::byte* in, std::size_t count);
};

struct InstructionSet {
  std::string_view name;
  Kernel (*find_kernel)(DType type, Op op, Order order);
  Conversions (*find_conversions)(DType type);
};

/// One that this build lacks has no functions.
struct CompiledSets {
  InstructionSet avx512, avx2, sse4, baseline;
};
CompiledSets compiled_sets();

/// Those that this processor has, widest first. Tests put each in front in turn.
std::span<InstructionSet> instruction_sets();

/// The kernel of the first instruction set. `op` must suit `type`.
Kernel find_kernel(DType type, Op op);
/// One that adds 4 to `most_pairwise_operands` in pairwise order instead; null where that is the
/// same.
Kernel find_pairwise_kernel(DType type, Op op);
inline constexpr std::size_t most_pairwise_operands = 8;
/// For complex numbers whose two parts are of type `part`.
Kernel find_complex_product(DType part);
Conversions find_conversions(DType type);

}  // namespace uvcoll::detail
