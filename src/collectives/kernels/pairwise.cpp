// The part of `Reduction` that adds in pairwise order.

#include <algorithm>
#include <array>

#include "base/bytes.hpp"
#include "collectives/kernels/float_mode.hpp"
#include "collectives/kernels/reduction.hpp"

namespace uvcoll::detail {
namespace {

/// Small enough that the sums which wait for a partner stay in the first cache.
constexpr std::size_t pass_bytes = 4 * KiB;
/// They have different powers of two of ranks, and one more is being made.
constexpr std::size_t most_waiting = 16;

}  // namespace

void Reduction::apply_pairwise(Output out, std::span<const std::byte* const> operands,
                               std::span<const int> ranks, std::size_t count, bool complete,
                               InFloat which) {
  const bool converts = which.first || which.out;
  const bool is_left_to_right = operands.size() <= (ranks.empty() ? 3 : 2) || associates();
  if (is_left_to_right && !converts) {
    apply(out, operands, count, complete);
    return;
  }
  const StandardFloatMode standard_mode;
  if (ranks.empty() && !converts && pairwise_kernel_ != nullptr &&
      operands.size() <= most_pairwise_operands) {
    pairwise_kernel_(out, operands, count * scalars_, complete ? divisor_ : 1);
  } else {
    apply_pairwise_in_passes(out, operands, ranks, count, complete, which);
  }
}

/// Counts in binary: each new sum is added to the one before while they cover equally many ranks.
[[gnu::noinline]] void Reduction::apply_pairwise_in_passes(
    Output out, std::span<const std::byte* const> operands, std::span<const int> ranks,
    std::size_t count, bool complete, InFloat which) {
  const bool in_float = combiner_ == nullptr && is_16_bit_float(element_.type);
  const bool widens = in_float && !which.first;
  const bool narrows = in_float && !which.out;
  const Conversions convert = in_float ? find_conversions(element_.type) : Conversions();
  const Kernel pair_kernel = in_float ? find_kernel(DType::float32, op_) : kernel_;
  const Kernel group_kernel =
      in_float ? find_pairwise_kernel(DType::float32, op_) : pairwise_kernel_;
  const std::size_t group = group_kernel != nullptr && ranks.empty() && !widens &&
                                    operands.size() > most_pairwise_operands
                                ? most_pairwise_operands
                                : 1;
  const std::size_t width = in_float ? sizeof(float) : element_.bytes;
  const std::size_t most = std::min(std::max(pass_bytes / width, 1UL), count);
  partial_.resize(
      std::max(partial_.size(), std::min(most_waiting, operands.size()) * most * width));

  struct Subtotal {
    const std::byte* data;
    int ranks;
  };
  for (std::size_t at = 0; at < count; at += most) {
    const std::size_t length = std::min(count - at, most);
    const Output result = out + (at * (narrows ? element_.bytes : width));
    std::array<Subtotal, most_waiting> sums{};
    std::size_t waiting = 0;
    const auto room = [&](std::size_t place) { return &partial_[place * most * width]; };

    for (std::size_t k = 0; k < operands.size(); k += group) {
      std::array<const std::byte*, most_pairwise_operands> terms{};
      const std::size_t taken = std::min(group, operands.size() - k);
      for (std::size_t j = 0; j != taken; ++j)
        terms[j] = operands[k + j] + (at * (widens ? element_.bytes : width));
      if (widens) convert.widen(room(waiting), terms[0], length);
      if (taken > 1)
        (taken > 3 ? group_kernel : pair_kernel)({room(waiting)}, std::span(terms).first(taken),
                                                 length * scalars_, 1);
      sums[waiting] = {widens || taken > 1 ? room(waiting) : terms[0],
                       ranks.empty() ? 1 : ranks[k]};
      ++waiting;

      const bool is_last = k + taken == operands.size();
      for (; waiting > 1 && (is_last || sums[waiting - 2].ranks == sums[waiting - 1].ranks);
           --waiting) {
        const bool ends = is_last && waiting == 2;
        const Output into = ends && !narrows ? Output{result.data} : Output{room(waiting - 2)};
        const std::array both{sums[waiting - 2].data, sums[waiting - 1].data};
        combiner_ != nullptr
            ? combiner_->combine(into.data, both[0], both[1], length)
            : pair_kernel(into, both, length * scalars_, ends && complete ? divisor_ : 1);
        sums[waiting - 2] = {into.data, 2 * sums[waiting - 2].ranks};
      }
    }
    if (narrows) convert.narrow(result.data, sums[0].data, length);
    if (result.copy != nullptr) copy_bytes(result.copy, {result.data, length * element_.bytes});
  }
}

}  // namespace uvcoll::detail
