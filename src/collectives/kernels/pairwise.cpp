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

/// Counts in binary: each new sum is added to the one before while they cover equally many ranks.
/// `add(into, left, right, is_final)` adds two.
template <class Add>
class PairwiseSum {
 public:
  /// The sums that wait go in `memory`, `stride` apart.
  PairwiseSum(std::byte* memory, std::size_t stride, Add add)
      : memory_(memory), stride_(stride), add_(add) {}

  /// Where the next term may be worked out.
  [[nodiscard]] std::byte* room() const { return memory_ + (waiting_ * stride_); }

  void push(const std::byte* term, int ranks) {
    for (; waiting_ != 0 && sums_[waiting_ - 1].ranks == ranks; ranks *= 2) {
      --waiting_;
      add_(room(), sums_[waiting_].data, term, false);
      term = room();
    }
    sums_[waiting_++] = {term, ranks};
  }

  /// At least one term has come before. `into` may be any term, or `memory`.
  void push_last(const std::byte* term, std::byte* into) {
    while (--waiting_ != 0) {
      add_(room(), sums_[waiting_].data, term, false);
      term = room();
    }
    add_(into, sums_[0].data, term, true);
  }

 private:
  struct Subtotal {
    const std::byte* data;
    int ranks;
  };

  std::byte* memory_;
  std::size_t stride_;
  Add add_;
  std::array<Subtotal, most_waiting> sums_{};
  std::size_t waiting_ = 0;
};

/// What is added, which for 16-bit floats is `float`, and how.
struct Arithmetic {
  /// The sum of one operand or a group, from element `at` on: in `room`, or where it lies.
  const std::byte* term(std::span<const std::byte* const> group, std::size_t at, std::size_t count,
                        std::byte* room) const {
    if (widen != nullptr) {
      widen(room, group[0] + (at * sizeof(float16)), count);
      return room;
    }
    if (group.size() == 1) return group[0] + (at * width);
    std::array<const std::byte*, most_pairwise_operands> parts{};
    std::ranges::transform(group, parts.begin(),
                           [&](const std::byte* whole) { return whole + (at * width); });
    (group.size() > 3 ? pairwise : left_to_right)({room}, std::span(parts).first(group.size()),
                                                  count * scalars, 1);
    return room;
  }

  std::size_t width;
  std::size_t scalars;
  Kernel left_to_right;
  Kernel pairwise;
  decltype(Conversions::widen) widen = nullptr;
  decltype(Conversions::narrow) narrow = nullptr;
};

Arithmetic arithmetic_in_float(DType type, Op op, Reduction::InFloat which) {
  const Conversions convert = find_conversions(type);
  return {sizeof(float),
          1,
          find_kernel(DType::float32, op),
          find_pairwise_kernel(DType::float32, op),
          which.first ? nullptr : convert.widen,
          which.out ? nullptr : convert.narrow};
}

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
    apply_pairwise_in_passes(out, operands, ranks, count, complete ? divisor_ : 1, which);
  }
}

void Reduction::apply_pairwise_in_passes(Output out, std::span<const std::byte* const> operands,
                                         std::span<const int> ranks, std::size_t count, int divisor,
                                         InFloat which) {
  const Arithmetic with = combiner_ == nullptr && is_16_bit_float(element_.type)
                              ? arithmetic_in_float(element_.type, op_, which)
                              : Arithmetic{element_.bytes, scalars_, kernel_, pairwise_kernel_};
  const bool takes_groups = with.pairwise != nullptr && with.widen == nullptr && ranks.empty() &&
                            operands.size() > most_pairwise_operands;
  const std::size_t group = takes_groups ? most_pairwise_operands : 1;
  const std::size_t most = std::min(std::max(pass_bytes / with.width, 1UL), count);
  const std::size_t out_width = with.narrow != nullptr ? element_.bytes : with.width;
  partial_.resize(
      std::max(partial_.size(), std::min(most_waiting, operands.size()) * most * with.width));

  for (std::size_t at = 0; at < count; at += most) {
    const std::size_t length = std::min(count - at, most);
    const auto add = [&](std::byte* into, const std::byte* left, const std::byte* right,
                         bool is_final) {
      if (combiner_ != nullptr) return combiner_->combine(into, left, right, length);
      with.left_to_right({into}, std::array{left, right}, length * with.scalars,
                         is_final ? divisor : 1);
    };
    PairwiseSum sum(partial_.data(), most * with.width, add);
    std::size_t k = 0;
    for (; k + group < operands.size(); k += group) {
      sum.push(with.term(operands.subspan(k, group), at, length, sum.room()),
               ranks.empty() ? 1 : ranks[k]);
    }
    const Output result = out + (at * out_width);
    sum.push_last(with.term(operands.subspan(k), at, length, sum.room()),
                  with.narrow != nullptr ? partial_.data() : result.data);
    if (with.narrow != nullptr) with.narrow(result.data, partial_.data(), length);
    if (result.copy != nullptr) copy_bytes(result.copy, {result.data, length * out_width});
  }
}

}  // namespace uvcoll::detail
