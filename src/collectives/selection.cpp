#include "collectives/selection.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace uvcoll::detail {
namespace {

// docs/algorithms.md says where these come from.

/// Up to here, a link between every two ranks costs less than the steps that it saves.
constexpr int few_ranks = 8;
/// The same for large arrays, where the alternative is a ring's many steps.
constexpr int several_ranks = 16;
/// Up to this many bytes received, fetching whole arrays beats a second round.
constexpr std::size_t gathered_limit = 48 * KiB;
constexpr std::size_t log_step_limit = 256 * KiB;
constexpr std::size_t recursive_doubling_limit = 16 * KiB;
constexpr std::size_t slice_bytes = 128 * KiB;

constexpr std::size_t slice_bytes_for(Transport transport) {
  if (transport == Transport::tcp) return 512 * KiB;
  return transport == Transport::pipe ? 256 * KiB : slice_bytes;
}

struct Criteria {
  Algorithm algorithm;
  int world;
  std::size_t bytes;
  bool rounds_once;  // 16-bit floats, whose partial sums must not travel.
  bool slow_links;   // TCP: every message costs microseconds, and hosts share their bandwidth.

  [[nodiscard]] bool asks(Algorithm wanted) const { return algorithm == wanted; }
  [[nodiscard]] bool asks_log_steps() const {
    return asks(Algorithm::tree) || asks(Algorithm::halving_doubling);
  }
  [[nodiscard]] bool has_many_ranks() const { return world > (slow_links ? 3 : few_ranks); }
  [[nodiscard]] bool fetches_at_most(std::size_t limit) const {
    return bytes <= limit / static_cast<std::size_t>(world - 1);
  }
  /// For large arrays, of the two algorithms that keep ring order.
  [[nodiscard]] bool wants_ring() const {
    return asks(Algorithm::ring) ||
           (asks(Algorithm::automatic) && (world > several_ranks || slow_links) && !rounds_once);
  }
};

const Planner& for_all_reduce(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::all_reduce;
  if (criteria.asks(Algorithm::tree)) return tree::all_reduce;
  if (criteria.asks(Algorithm::halving_doubling)) {
    return criteria.bytes <= recursive_doubling_limit ? halving_doubling::recursive_doubling
                                                      : halving_doubling::all_reduce;
  }
  if (criteria.world == 2 && criteria.slow_links && criteria.bytes <= log_step_limit) {
    return halving_doubling::recursive_doubling;
  }
  if (criteria.has_many_ranks()) {
    if (criteria.fetches_at_most(log_step_limit)) return gathered::log_step_all_reduce;
  } else if (criteria.fetches_at_most(gathered_limit)) {
    // Two ranks have only one order, since every op commutes exactly.
    return criteria.world == 2 ? halving_doubling::recursive_doubling : gathered::all_reduce;
  }
  return criteria.wants_ring() ? ring::all_reduce : direct::all_reduce;
}

const Planner& for_all_gather(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::all_gather;
  const bool log_steps = criteria.asks_log_steps() ||
                         (criteria.asks(Algorithm::automatic) && criteria.has_many_ranks());
  if (log_steps && criteria.bytes <= log_step_limit) return dissemination::all_gather;
  return criteria.wants_ring() ? ring::all_gather : direct::all_gather;
}

const Planner& for_broadcast(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::broadcast;
  if (criteria.asks(Algorithm::direct)) return direct::broadcast;
  if (criteria.asks_log_steps()) return tree::broadcast;
  if (!criteria.has_many_ranks() && criteria.fetches_at_most(log_step_limit)) {
    return direct::broadcast;
  }
  // A chain sends the least, and wins once there are enough slices to fill it.
  const bool fills_chain = criteria.bytes / slice_bytes >= static_cast<std::size_t>(criteria.world);
  return fills_chain ? ring::broadcast : tree::broadcast;
}

const Planner& for_reduce(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::reduce;
  if (criteria.asks_log_steps() || criteria.world == 2) return tree::reduce;
  if (criteria.fetches_at_most(log_step_limit)) return gathered::reduce;
  return criteria.wants_ring() ? ring::reduce : direct::reduce;
}

const Planner& for_exclusive_scan(const Criteria& criteria) {
  const bool small = !criteria.has_many_ranks() && criteria.fetches_at_most(gathered_limit);
  const bool direct = criteria.asks(Algorithm::direct) ||
                      (criteria.asks(Algorithm::automatic) && (small || criteria.rounds_once));
  return direct ? direct::exclusive_scan : ring::exclusive_scan;
}

const Planner& choose(Kind kind, const Criteria& criteria) {
  if (criteria.world == 1)
    return kind == Kind::exclusive_scan ? direct::exclusive_scan : direct::single_rank;
  switch (kind) {
    case Kind::all_reduce: return for_all_reduce(criteria);
    case Kind::reduce_scatter:
      return criteria.wants_ring() ? ring::reduce_scatter : direct::reduce_scatter;
    case Kind::all_gather:
    case Kind::split: return for_all_gather(criteria);
    case Kind::broadcast: return for_broadcast(criteria);
    case Kind::reduce: return for_reduce(criteria);
    case Kind::exclusive_scan: return for_exclusive_scan(criteria);
    case Kind::gather: return direct::gather;
    case Kind::scatter: return direct::scatter;
    case Kind::all_to_all: return direct::all_to_all;
    default:
      return !criteria.has_many_ranks() && criteria.asks(Algorithm::automatic)
                 ? direct::barrier
                 : dissemination::barrier;
  }
}

}  // namespace

Selection select_planner(Kind kind, Element element, std::size_t count, int world, Tuning tuning) {
  const bool demo_mode = tuning.mode != Mode::concurrent;
  const Algorithm algorithm =
      demo_mode && tuning.algorithm == Algorithm::automatic ? Algorithm::ring : tuning.algorithm;
  const bool rounds_once = element.type == DType::float16 || element.type == DType::bfloat16;
  const Criteria criteria{algorithm, world, count * element.bytes, rounds_once,
                          tuning.transport == Transport::tcp};
  const Planner& planner = choose(kind, criteria);

  // Slices would keep `send_first` from ever filling a pipe.
  if (demo_mode || planner.slices == Planner::Slices::nothing) return {&planner, unsliced};
  const std::size_t bytes = slice_bytes_for(tuning.transport);
  return {&planner, std::max<std::size_t>(1, bytes / element.bytes)};
}

}  // namespace uvcoll::detail
