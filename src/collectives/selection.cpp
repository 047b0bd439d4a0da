#include "collectives/selection.hpp"

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "collectives/kernels/reduction.hpp"

namespace uvcoll::detail {
namespace {

// docs/algorithms.md says where these come from.

/// Up to here, every rank hearing from every other costs less than the step that it saves.
constexpr int few_ranks = 8;
constexpr int few_ranks_over_tcp = 3;
constexpr int few_ranks_in_node = 16;
/// Up to this many bytes received, fetching whole arrays beats a second round.
constexpr std::size_t gathered_limit = 48 * KiB;
constexpr std::size_t log_step_limit = 256 * KiB;
constexpr std::size_t recursive_doubling_limit = 16 * KiB;
/// What a broadcast needs for each node to keep a chain of them busy.
constexpr std::size_t chain_link_bytes = 128 * KiB;
/// A step between nodes takes about as long as this many bytes.
constexpr std::size_t step_cost = 32 * KiB;
/// Each further message in it, about this many.
constexpr std::size_t message_cost = 8 * KiB;
/// A butterfly may need a link for each of its nodes, if their number is prime.
constexpr std::size_t most_partners = 64;

/// What a rank posts on its board at once.
constexpr std::size_t post_bytes = 256 * KiB;
/// More, where it has a part for each of its node.
constexpr std::size_t most_parts_bytes = MiB;
/// Less, where the data flows one way, so that the readers can start early.
constexpr std::size_t least_one_way_bytes = 16 * KiB;
constexpr std::size_t most_one_way_bytes = 128 * KiB;
/// What a leader holds of its node's arrays at once.
constexpr std::size_t transposed_bytes = 512 * KiB;
constexpr std::size_t reducer_grain = 4 * KiB;
/// Reducers that take turns on a core gain nothing by being many.
constexpr std::size_t crowded_reducer_grain = 32 * KiB;
constexpr std::size_t lane_grain = 64 * KiB;

constexpr std::size_t stream_slice_for(Transport transport) {
  if (transport == Transport::tcp) return 512 * KiB;
  return transport == Transport::pipe ? 256 * KiB : 128 * KiB;
}

/// Sizes are in bytes.
struct Choice {
  // NOLINTNEXTLINE(*-explicit-*): most choices are just a planner.
  Choice(const Planner& chosen, std::size_t slice_bytes = 0, std::size_t grain_bytes = 0)
      : planner(&chosen), slice(slice_bytes), grain(grain_bytes) {}

  const Planner* planner;
  std::size_t slice;  // Zero for what suits the streams.
  std::size_t grain;
  bool ignores_nodes = false;
};

struct Criteria {
  Algorithm algorithm;
  Order order;
  int world;
  Nodes nodes;
  std::size_t bytes;
  bool rounds_once;  // 16-bit floats, whose partial sums must not be rounded.
  bool slow_links;   // TCP: every message costs microseconds, and hosts share their bandwidth.
  SharedMemory::Traits host;

  [[nodiscard]] bool asks(Algorithm wanted) const { return algorithm == wanted; }
  [[nodiscard]] bool asks_log_steps() const {
    return asks(Algorithm::tree) || asks(Algorithm::halving_doubling);
  }
  [[nodiscard]] bool is_one_node() const { return nodes.count() == 1; }
  [[nodiscard]] bool is_flat() const { return nodes.count() == world; }
  [[nodiscard]] bool has_many_ranks() const {
    if (is_one_node()) return world > few_ranks_in_node;
    return world > (slow_links ? few_ranks_over_tcp : few_ranks);
  }
  /// Whether it takes the algorithms that need only a few links for each rank.
  [[nodiscard]] bool spares_links() const {
    return asks(Algorithm::automatic) && !is_one_node() && has_many_ranks();
  }
  [[nodiscard]] bool fetches_at_most(std::size_t limit) const {
    return bytes <= limit / static_cast<std::size_t>(world - 1);
  }
  /// With two ranks there is only one order.
  [[nodiscard]] bool adds_pairwise() const { return order == Order::pairwise && world > 2; }
  [[nodiscard]] const butterfly::Planners& butterflies() const {
    return rounds_once ? butterfly::rounding_once : butterfly::plain;
  }
  /// For large arrays on few ranks, in place of `direct`.
  [[nodiscard]] bool wants_ring() const {
    if (adds_pairwise()) return false;
    return asks(Algorithm::ring) || (asks(Algorithm::automatic) && slow_links && !rounds_once);
  }

  [[nodiscard]] std::size_t node_size() const { return static_cast<std::size_t>(nodes.largest()); }
  /// For a rank that posts a part for each of its node. Two stay within their own caches, and many
  /// need parts that are worth a cache miss or two.
  [[nodiscard]] std::size_t part_bytes() const {
    return on_board(std::min(node_size() * 64 * KiB, most_parts_bytes / node_size()));
  }
  [[nodiscard]] Choice with_reducers(const Planner& planner) const {
    // Small slices stay in the cache. But what comes from main memory comes unevenly, and at each
    // stage all wait for the slowest.
    const std::size_t slice = std::max(node_size() * 16 * KiB, std::bit_floor(bytes / 16));
    return {planner,
            host.long_slices ? most_parts_bytes : std::clamp(slice, post_bytes, most_parts_bytes),
            host.crowded && world > 4 ? crowded_reducer_grain : reducer_grain};
  }
  [[nodiscard]] std::size_t one_way_bytes() const {
    return std::clamp(std::bit_floor(bytes / 8), least_one_way_bytes, most_one_way_bytes);
  }
  [[nodiscard]] std::size_t on_board(std::size_t slice) const { return is_flat() ? 0 : slice; }
};

/// The ways to add up arrays across many nodes.
struct Ways {
  const Planner* gathering;  // Or null.
  const Planner& transposing;
  const Planner& ring;
  const Planner& node_ring;
  const Planner& butterfly;
  const Planner* unsplit_butterfly;  // Or null.
  std::size_t laps;                  // Of the ring.
};

/// The cheapest that has been offered.
struct Offers {
  void add(std::size_t given_cost, const Choice& given) {
    if (given_cost >= cost) return;
    cost = given_cost;
    choice = given;
  }

  std::size_t cost;
  Choice choice;
};

void offer_butterflies(const Criteria& criteria, const Ways& ways, Offers& offers) {
  const auto h = static_cast<std::size_t>(criteria.nodes.count());
  const std::size_t n = criteria.bytes;
  const butterfly::Traffic traffic =
      butterfly::traffic(criteria.nodes, criteria.rounds_once ? 2 * n : n);
  if (traffic.partners > most_partners) return;
  const std::size_t steps =
      (traffic.steps * step_cost) + ((traffic.partners - traffic.steps) * message_cost);
  if (ways.unsplit_butterfly != nullptr && n <= log_step_limit) {
    offers.add(steps + traffic.unsplit, {*ways.unsplit_butterfly, 0, lane_grain});
  }
  const bool spreads = ways.butterfly.slices == Planner::Slices::array;
  const std::size_t share = criteria.is_flat() ? 2 * post_bytes : post_bytes;
  const std::size_t slice = spreads ? std::min(h, 16UL) * share : std::min(share, 16 * share / h);
  offers.add((spreads ? (2 * steps) + (n - (n / h)) : steps) + traffic.split,
             {ways.butterfly, slice, lane_grain});
}

/// By the steps and bytes on a node's link, which docs/algorithms.md states.
Choice cheapest(const Criteria& criteria, const Ways& ways) {
  const auto h = static_cast<std::size_t>(criteria.nodes.count());
  const auto lg = static_cast<std::size_t>(std::bit_width(h - 1));
  const std::size_t n = criteria.bytes;
  const std::size_t m = criteria.node_size();
  const std::size_t window = std::max(transposed_bytes / m, KiB);
  const std::size_t windows = (n / window) + 1;
  const std::size_t gathering = (lg * step_cost) + ((h - 1) * m * n);
  const std::size_t transposing = (windows * 2 * lg * step_cost) + (m * n * lg / 2) + n;
  const std::size_t ring = (ways.laps * (h - 1) * (step_cost + (n / h))) +
                           (criteria.is_flat() ? 0 : step_cost + (n / h));

  Offers offers{transposing, {ways.transposing, window}};
  if (criteria.adds_pairwise()) {
    offer_butterflies(criteria, ways, offers);
  } else if (ring <= transposing) {
    offers = {ring, criteria.is_flat() && !criteria.rounds_once
                        ? ways.ring
                        : Choice(ways.node_ring, post_bytes, lane_grain)};
  }
  const bool gathers = ways.gathering != nullptr && criteria.fetches_at_most(4 * log_step_limit) &&
                       gathering <= offers.cost;
  return gathers ? *ways.gathering : offers.choice;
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
  if (criteria.spares_links()) {
    return cheapest(criteria, {&leaders::gathering_all_reduce, leaders::transposing_all_reduce,
                               ring::all_reduce, node_ring::all_reduce, butterflies.all_reduce,
                               &butterflies.unsplit_all_reduce, 2});
  }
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
  if (criteria.spares_links()) {
    return cheapest(criteria,
                    {&leaders::gathering_reduce_scatter, leaders::transposing_reduce_scatter,
                     ring::reduce_scatter, node_ring::reduce_scatter,
                     criteria.butterflies().reduce_scatter, nullptr, 1});
  }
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
  if (criteria.spares_links()) {
    return cheapest(criteria, {nullptr, leaders::transposing_reduce, ring::reduce,
                               node_ring::reduce, criteria.butterflies().reduce, nullptr, 1});
  }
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
