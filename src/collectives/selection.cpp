#include "collectives/selection.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "collectives/cheapest_sum.hpp"
#include "collectives/kernels/reduction.hpp"

namespace uvcoll::detail {
namespace {

// docs/algorithms.md says where these come from.

/// Up to this many bytes received, fetching whole arrays beats a second round.
constexpr std::size_t gathered_limit = 48 * KiB;
constexpr std::size_t recursive_doubling_limit = 16 * KiB;
/// What a broadcast needs for each node to keep a chain of them busy.
constexpr std::size_t chain_link_bytes = 128 * KiB;

constexpr std::size_t stream_slice_for(Transport transport) {
  if (transport == Transport::tcp) return 512 * KiB;
  return transport == Transport::pipe ? 256 * KiB : 128 * KiB;
}

/// What `halving_doubling` means in pairwise order.
Choice between_ranks(const Planner& planner) {
  Choice choice(planner);
  choice.ignores_nodes = true;
  return choice;
}

Choice for_all_reduce(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::all_reduce;
  if (criteria.asks(Algorithm::tree)) return tree::all_reduce;
  const butterfly::Planners& butterflies = criteria.butterflies();
  if (criteria.asks(Algorithm::halving_doubling)) {
    const bool is_small = criteria.bytes <= recursive_doubling_limit;
    if (criteria.adds_pairwise())
      return between_ranks(is_small ? butterflies.unsplit_all_reduce : butterflies.all_reduce);
    return is_small ? halving_doubling::recursive_doubling : halving_doubling::all_reduce;
  }
  if (criteria.spares_links()) return cheapest_sum(Kind::all_reduce, criteria);
  const bool pair_over_tcp = criteria.world == 2 && criteria.slow_links;
  if (!criteria.has_many_ranks() &&
      criteria.fetches_at_most(pair_over_tcp ? log_step_limit : gathered_limit)) {
    return gathered::all_reduce;
  }
  if (criteria.is_one_node()) return criteria.with_reducers(reducers::all_reduce);
  if (criteria.fetches_at_most(log_step_limit) && criteria.has_many_ranks()) {
    return leaders::gathering_all_reduce;
  }
  if (criteria.wants_ring()) return ring::all_reduce;
  return {direct::all_reduce, criteria.part_bytes()};
}

Choice for_reduce_scatter(const Criteria& criteria) {
  if (criteria.spares_links()) return cheapest_sum(Kind::reduce_scatter, criteria);
  if (criteria.wants_ring()) return ring::reduce_scatter;
  if (criteria.is_one_node() && criteria.has_many_ranks() && criteria.bytes <= reducer_grain) {
    return leaders::gathering_reduce_scatter;
  }
  return {direct::reduce_scatter, criteria.part_bytes()};
}

Choice for_all_gather(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::all_gather;
  const auto nodes = static_cast<std::size_t>(criteria.nodes.count());
  // On one node, a leader spares the others only the cache misses for many tiny pieces.
  const std::size_t limit = criteria.is_one_node() ? 256 * static_cast<std::size_t>(criteria.world)
                                                   : std::clamp(nodes * KiB, log_step_limit, MiB);
  const bool log_steps = criteria.asks_log_steps() ||
                         (criteria.asks(Algorithm::automatic) && criteria.has_many_ranks());
  if (log_steps && criteria.bytes <= limit) return dissemination::all_gather;
  if (criteria.spares_links() && !criteria.is_flat()) {
    return {node_ring::all_gather, post_bytes, lane_grain};
  }
  if (criteria.spares_links() || criteria.wants_ring()) return ring::all_gather;
  return {direct::all_gather,
          criteria.on_board(criteria.host.long_slices ? post_bytes : post_bytes / 2)};
}

Choice for_broadcast(const Criteria& criteria) {
  const std::size_t slice =
      criteria.on_board(criteria.is_one_node() ? criteria.one_way_bytes() : post_bytes);
  if (criteria.asks(Algorithm::ring)) return ring::broadcast;
  if (criteria.asks_log_steps()) return tree::broadcast;
  if (criteria.asks(Algorithm::direct) || criteria.is_one_node() ||
      (!criteria.has_many_ranks() && criteria.fetches_at_most(log_step_limit))) {
    return {direct::broadcast, slice};
  }
  // A chain sends the least, and wins once there are enough slices to fill it.
  const bool fills_chain =
      criteria.bytes / chain_link_bytes >= static_cast<std::size_t>(criteria.nodes.count());
  return {fills_chain ? ring::broadcast : tree::broadcast, slice};
}

Choice for_reduce(const Criteria& criteria) {
  if (criteria.asks(Algorithm::ring)) return ring::reduce;
  if (criteria.asks_log_steps()) {
    return criteria.adds_pairwise() ? between_ranks(criteria.butterflies().reduce) : tree::reduce;
  }
  if (criteria.world == 2 || criteria.fetches_at_most(log_step_limit)) {
    return {gathered::reduce, criteria.on_board(criteria.one_way_bytes())};
  }
  if (criteria.spares_links()) return cheapest_sum(Kind::reduce, criteria);
  if (criteria.is_one_node()) return criteria.with_reducers(reducers::reduce);
  if (criteria.wants_ring()) return ring::reduce;
  return {direct::reduce, criteria.part_bytes()};
}

/// A scan adds in rank order, whatever the order of the other reductions.
Choice for_scan(const Criteria& criteria, const Planner& direct, const Planner& chain,
                const Planner& chain_rounding_once) {
  const bool is_automatic = criteria.asks(Algorithm::automatic);
  const bool is_small =
      criteria.is_one_node()
          ? criteria.world <= 4 || criteria.fetches_at_most(log_step_limit)
          : !criteria.has_many_ranks() && criteria.fetches_at_most(gathered_limit);
  if (criteria.asks(Algorithm::direct) || (is_automatic && is_small)) {
    return {direct, criteria.on_board(criteria.one_way_bytes())};
  }
  return criteria.rounds_once && (is_automatic || criteria.adds_pairwise()) ? chain_rounding_once
                                                                            : chain;
}

Choice choose(Kind kind, const Criteria& criteria) {
  if (criteria.world == 1)
    return kind == Kind::exclusive_scan ? direct::exclusive_scan : direct::single_rank;
  // Ranks know only their own counts in these, so the choice cannot go by size.
  const std::size_t one_way = std::min(criteria.part_bytes(), most_one_way_bytes);
  switch (kind) {
    case Kind::all_reduce: return for_all_reduce(criteria);
    case Kind::reduce_scatter: return for_reduce_scatter(criteria);
    case Kind::all_gather:
    case Kind::split: return for_all_gather(criteria);
    case Kind::broadcast: return for_broadcast(criteria);
    case Kind::reduce: return for_reduce(criteria);
    case Kind::exclusive_scan:
      return for_scan(criteria, direct::exclusive_scan, ring::exclusive_scan,
                      ring::exclusive_scan_rounding_once);
    case Kind::inclusive_scan:
      return for_scan(criteria, direct::inclusive_scan, ring::inclusive_scan,
                      ring::inclusive_scan_rounding_once);
    case Kind::gather: return {direct::gather, criteria.on_board(most_one_way_bytes)};
    case Kind::scatter: return {direct::scatter, one_way};
    case Kind::all_to_all: return {direct::all_to_all, criteria.part_bytes()};
    default:
      return !criteria.has_many_ranks() && criteria.asks(Algorithm::automatic)
                 ? direct::barrier
                 : dissemination::barrier;
  }
}

}  // namespace

const Planner& select_planner(Kind kind, Element element, Tuning tuning, PlanInput& input,
                              SharedMemory::Traits host) {
  const bool demo_mode = tuning.mode != Mode::concurrent;
  input.order = reduces(kind) ? tuning.order : Order::ring;
  const Algorithm for_demos = input.order == Order::ring ? Algorithm::ring : Algorithm::direct;
  const Algorithm algorithm =
      demo_mode && tuning.algorithm == Algorithm::automatic ? for_demos : tuning.algorithm;
  const Choice choice = choose(
      kind, {algorithm, input.order, input.world, input.nodes, input.chunks.total() * element.bytes,
             is_16_bit_float(element.type), tuning.transport == Transport::tcp,
             input.nodes.count() == 1 ? host : SharedMemory::Traits()});

  const auto elements = [&](std::size_t bytes) { return std::max(bytes / element.bytes, 1UL); };
  const std::size_t slice = choice.slice != 0 ? choice.slice : stream_slice_for(tuning.transport);
  // Slices would keep `send_first` from ever filling a pipe.
  const bool whole = demo_mode || choice.planner->slices == Planner::Slices::nothing;
  input.slice = whole ? unsliced : elements(slice);
  input.grain = elements(choice.grain);
  if (choice.ignores_nodes || !choice.planner->takes(input.nodes)) input.nodes = Nodes(input.world);
  return *choice.planner;
}

}  // namespace uvcoll::detail
