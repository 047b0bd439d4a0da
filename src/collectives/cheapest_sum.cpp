#include "collectives/cheapest_sum.hpp"

#include <cstdint>

namespace uvcoll::detail {
namespace {

/// A step between nodes, or one more message in it, takes about as long as this many bytes.
constexpr std::size_t step_cost = 32 * KiB;
/// The most links that a rank gets for the sake of fewer bytes.
constexpr std::size_t most_partners = 64;
/// What a leader holds of its node's arrays at once.
constexpr std::size_t transposed_bytes = 512 * KiB;

/// Keeps the cheapest of the ways that it is offered; of equals, the first.
class Ways {
 public:
  Ways(Kind kind, const Criteria& criteria)
      : kind_(kind),
        criteria_(criteria),
        h_(static_cast<std::size_t>(criteria.nodes.count())),
        lg_(static_cast<std::size_t>(std::bit_width(h_ - 1))),
        m_(criteria.node_size()),
        n_(criteria.bytes) {}

  [[nodiscard]] Choice cheapest() const { return choice_; }

  void offer_gathering() {
    if (kind_ == Kind::reduce || !criteria_.fetches_at_most(4 * log_step_limit)) return;
    offer((lg_ * step_cost) + ((h_ - 1) * m_ * n_), kind_ == Kind::all_reduce
                                                        ? leaders::gathering_all_reduce
                                                        : leaders::gathering_reduce_scatter);
  }

  void offer_transposing() {
    const std::size_t window = std::max(transposed_bytes / m_, KiB);
    const std::size_t windows = (n_ / window) + 1;
    offer((windows * 2 * lg_ * step_cost) + (m_ * n_ * lg_ / 2) + n_,
          {of_kind(&leaders::transposing_all_reduce, &leaders::transposing_reduce_scatter,
                   &leaders::transposing_reduce),
           window});
  }

  void offer_ring() {
    const std::size_t cost = lap_cost() + (criteria_.is_flat() ? 0 : step_cost + (n_ / h_));
    if (criteria_.is_flat() && !criteria_.rounds_once) {
      offer(cost, of_kind(&ring::all_reduce, &ring::reduce_scatter, &ring::reduce));
    } else {
      offer(cost, {of_kind(&node_ring::all_reduce, &node_ring::reduce_scatter, &node_ring::reduce),
                   post_bytes, lane_grain});
    }
  }

  /// It has a ring's messages and bytes, but a link to every rank.
  void offer_direct() {
    if (!criteria_.is_flat() || criteria_.rounds_once || h_ > most_partners) return;
    offer(lap_cost(), of_kind(&direct::all_reduce, &direct::reduce_scatter, &direct::reduce));
  }

  void offer_butterflies() {
    const butterfly::Planners& planners = criteria_.butterflies();
    const butterfly::Traffic traffic =
        butterfly::traffic(criteria_.nodes, criteria_.rounds_once ? 2 * n_ : n_);
    if (traffic.partners > most_partners) return;
    const std::size_t halving = (traffic.partners * step_cost) + traffic.split;
    if (kind_ == Kind::reduce_scatter) {
      // Laying the input out is a copy that `direct` does without.
      offer(halving + (n_ / 2),
            {planners.reduce_scatter, std::min(post_bytes, 16 * post_bytes / h_), lane_grain});
      return;
    }
    const std::size_t doubling = (traffic.partners * step_cost) + n_ - (n_ / h_);
    offer(halving + doubling, {kind_ == Kind::reduce ? planners.reduce : planners.all_reduce,
                               std::min(h_, 16UL) * post_bytes, lane_grain});
    if (kind_ == Kind::all_reduce && n_ <= log_step_limit) {
      offer((traffic.partners * step_cost) + traffic.unsplit,
            {planners.unsplit_all_reduce, 0, lane_grain});
    }
  }

 private:
  [[nodiscard]] const Planner& of_kind(const Planner* all_reduce, const Planner* reduce_scatter,
                                       const Planner* reduce) const {
    if (kind_ == Kind::all_reduce) return *all_reduce;
    return kind_ == Kind::reduce_scatter ? *reduce_scatter : *reduce;
  }

  [[nodiscard]] std::size_t lap_cost() const {
    return (kind_ == Kind::all_reduce ? 2 : 1) * (h_ - 1) * (step_cost + (n_ / h_));
  }

  void offer(std::size_t cost, const Choice& choice) {
    if (cost >= cost_) return;
    cost_ = cost;
    choice_ = choice;
  }

  Kind kind_;
  const Criteria& criteria_;
  std::size_t h_;
  std::size_t lg_;
  std::size_t m_;
  std::size_t n_;
  std::size_t cost_ = SIZE_MAX;
  Choice choice_ = direct::single_rank;
};

}  // namespace

Choice cheapest_sum(Kind kind, const Criteria& criteria) {
  Ways ways(kind, criteria);
  ways.offer_gathering();
  if (criteria.adds_pairwise()) {
    ways.offer_butterflies();
    ways.offer_direct();
  } else {
    ways.offer_ring();
  }
  ways.offer_transposing();
  return ways.cheapest();
}

}  // namespace uvcoll::detail
