// Every planner, with the steps and bytes that it is said to take.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "collectives/selection.hpp"

namespace uvcoll::detail::planner_costs {

/// The type of `bit_width` differs between standard libraries.
inline std::size_t bits_in(std::size_t value) {
  return static_cast<std::size_t>(std::bit_width(value));
}

/// The letters of the costs at the top of each planner's file.
struct Terms {
  std::size_t p;
  std::size_t n;
  std::size_t r;  // Counted from the root.

  [[nodiscard]] std::size_t floor_lg() const { return bits_in(p) - 1; }
  [[nodiscard]] std::size_t ceil_lg() const { return bits_in(p - 1); }
  [[nodiscard]] std::size_t others_chunks() const { return (p - 1) * n / p; }
  [[nodiscard]] std::size_t off_root(std::size_t cost) const { return r == 0 ? 0 : cost; }
  [[nodiscard]] std::size_t on_root(std::size_t cost) const { return r == 0 ? cost : 0; }
  [[nodiscard]] std::size_t children() const {
    return std::clamp(p, (2 * r) + 1, (2 * r) + 3) - ((2 * r) + 1);
  }
  [[nodiscard]] std::size_t core() const { return std::bit_floor(p); }
};

struct Cost {
  std::size_t steps;
  std::size_t sent;
};

inline Cost with_proxies(Terms t, Cost among_core) {
  if (t.p == t.core()) return among_core;
  const bool is_proxy = t.r + t.core() < t.p;
  return {among_core.steps + 2, t.r >= t.core() ? t.n : among_core.sent + (is_proxy ? t.n : 0)};
}

/// Which order a planner claims. One that moves values, or scans, is listed as `ring`.
enum class Keeps : std::uint8_t { ring, pairwise, either, its_own };

struct Entry {
  std::string_view family;
  Kind kind;
  const Planner* planner;
  Cost (*cost)(Terms);  // With a node for each rank.
  Keeps keeps = Keeps::ring;
};

inline Cost one_exchange(Terms t) { return {1, t.others_chunks()}; }
inline Cost one_lap(Terms t) { return {t.p - 1, t.others_chunks()}; }
inline Cost chain(Terms t) { return {t.p - 1, t.r == t.p - 1 ? 0 : t.n}; }
inline Cost to_higher_ranks(Terms t) { return {1, (t.p - 1 - t.r) * t.n}; }
inline Cost log_step_gather(Terms t) { return {t.ceil_lg(), (t.p - 1) * t.n}; }

/// A part goes as many hops as its distance has ones.
inline Cost transposition(Terms t) {
  std::size_t hops = 0;
  for (std::size_t distance = 0; distance != t.p; ++distance) {
    hops += static_cast<std::size_t>(std::popcount(distance));
  }
  return {2 * t.ceil_lg(), (hops * t.n / t.p) + t.others_chunks()};
}

/// A butterfly's costs are stated where p is a power of two times at most one odd prime.
inline std::vector<std::size_t> factors_of(std::size_t p) {
  std::vector<std::size_t> factors;
  for (std::size_t factor = 2; p != 1; ++factor) {
    for (; p % factor == 0; p /= factor) factors.push_back(factor);
  }
  return factors;
}

inline Cost butterfly_halving(Terms t) { return {factors_of(t.p).size(), t.others_chunks()}; }
inline Cost butterfly_all_reduce(Terms t) {
  return {2 * factors_of(t.p).size(), 2 * t.others_chunks()};
}

inline Cost unsplit_butterfly(Terms t) {
  Cost cost{0, 0};
  for (const std::size_t factor : factors_of(t.p))
    cost = {cost.steps + 1, cost.sent + ((factor - 1) * t.n)};
  return cost;
}

/// A rank hands all that it has gathered on in the last step in which it differs from the root.
inline Cost butterfly_reduce(Terms t) {
  const std::size_t root = t.p / 2;
  const std::size_t rank = (root + t.r) % t.p;
  std::size_t run = 1;
  for (const std::size_t factor : factors_of(t.p)) run *= rank / run != root / run ? factor : 1;
  return {2 * factors_of(t.p).size(), t.others_chunks() + t.off_root(t.n / run)};
}

inline constexpr auto entries = std::to_array<Entry>({
    {"ring", Kind::all_reduce, &ring::all_reduce,
     [](Terms t) { return Cost{2 * (t.p - 1), 2 * t.others_chunks()}; }},
    {"ring", Kind::reduce_scatter, &ring::reduce_scatter, one_lap},
    {"ring", Kind::all_gather, &ring::all_gather, one_lap},
    {"ring", Kind::reduce, &ring::reduce,
     [](Terms t) { return Cost{t.p, t.others_chunks() + t.off_root(t.n / t.p)}; }},
    {"ring", Kind::broadcast, &ring::broadcast, chain},
    {"ring", Kind::exclusive_scan, &ring::exclusive_scan, chain},
    {"ring, rounding once", Kind::exclusive_scan, &ring::exclusive_scan_rounding_once, chain},
    {"ring", Kind::inclusive_scan, &ring::inclusive_scan, chain},
    {"ring, rounding once", Kind::inclusive_scan, &ring::inclusive_scan_rounding_once, chain},

    {"ring of nodes", Kind::all_reduce, &node_ring::all_reduce,
     [](Terms t) { return Cost{(2 * t.p) - 1, 2 * t.others_chunks()}; }},
    {"ring of nodes", Kind::reduce_scatter, &node_ring::reduce_scatter,
     [](Terms t) { return Cost{t.p, t.others_chunks()}; }},
    {"ring of nodes", Kind::all_gather, &node_ring::all_gather, one_lap},
    {"ring of nodes", Kind::reduce, &node_ring::reduce,
     [](Terms t) { return Cost{t.p + 1, t.others_chunks() + t.off_root(t.n / t.p)}; }},

    {"reducers", Kind::all_reduce, &reducers::all_reduce,
     [](Terms t) { return Cost{2, 2 * t.others_chunks()}; }, Keeps::either},
    {"reducers", Kind::reduce, &reducers::reduce,
     [](Terms t) { return Cost{2, t.others_chunks() + t.off_root(t.n / t.p)}; }, Keeps::either},

    {"direct", Kind::all_reduce, &direct::all_reduce,
     [](Terms t) { return Cost{2, 2 * t.others_chunks()}; }, Keeps::either},
    {"direct", Kind::reduce_scatter, &direct::reduce_scatter, one_exchange, Keeps::either},
    {"direct", Kind::all_gather, &direct::all_gather, one_exchange},
    {"direct", Kind::all_to_all, &direct::all_to_all, one_exchange},
    {"direct", Kind::reduce, &direct::reduce,
     [](Terms t) { return Cost{2, t.others_chunks() + t.off_root(t.n / t.p)}; }, Keeps::either},
    {"direct", Kind::broadcast, &direct::broadcast,
     [](Terms t) { return Cost{1, t.on_root((t.p - 1) * t.n)}; }},
    {"direct", Kind::exclusive_scan, &direct::exclusive_scan, to_higher_ranks},
    {"direct", Kind::inclusive_scan, &direct::inclusive_scan, to_higher_ranks},
    {"direct", Kind::gather, &direct::gather,
     [](Terms t) { return Cost{1, t.off_root(t.n / t.p)}; }},
    {"direct", Kind::scatter, &direct::scatter,
     [](Terms t) { return Cost{1, t.on_root(t.others_chunks())}; }},
    {"direct", Kind::barrier, &direct::barrier, [](Terms) { return Cost{1, 0}; }},

    {"gathered", Kind::all_reduce, &gathered::all_reduce,
     [](Terms t) { return Cost{1, (t.p - 1) * t.n}; }, Keeps::either},
    {"gathered", Kind::reduce, &gathered::reduce, [](Terms t) { return Cost{1, t.off_root(t.n)}; },
     Keeps::either},

    {"gathering", Kind::all_reduce, &leaders::gathering_all_reduce, log_step_gather, Keeps::either},
    {"gathering", Kind::reduce_scatter, &leaders::gathering_reduce_scatter, log_step_gather,
     Keeps::either},
    {"transposing", Kind::all_reduce, &leaders::transposing_all_reduce, transposition,
     Keeps::either},
    {"transposing", Kind::reduce_scatter, &leaders::transposing_reduce_scatter, transposition,
     Keeps::either},
    {"transposing", Kind::reduce, &leaders::transposing_reduce, transposition, Keeps::either},

    {"dissemination", Kind::all_gather, &dissemination::all_gather,
     [](Terms t) { return Cost{t.ceil_lg(), t.others_chunks()}; }},
    {"dissemination", Kind::barrier, &dissemination::barrier,
     [](Terms t) { return Cost{t.ceil_lg(), 0}; }},

    {"halving-doubling", Kind::all_reduce, &halving_doubling::all_reduce,
     [](Terms
            t) { return with_proxies(t, {2 * t.floor_lg(), 2 * (t.core() - 1) * t.n / t.core()}); },
     Keeps::its_own},
    {"recursive doubling", Kind::all_reduce, &halving_doubling::recursive_doubling,
     [](Terms t) { return with_proxies(t, {t.floor_lg(), t.floor_lg() * t.n}); }, Keeps::its_own},

    {"tree", Kind::all_reduce, &tree::all_reduce,
     [](Terms t) { return Cost{2 * t.floor_lg(), t.off_root(t.n) + (t.children() * t.n)}; },
     Keeps::its_own},
    {"tree", Kind::broadcast, &tree::broadcast,
     [](Terms t) { return Cost{t.floor_lg(), t.children() * t.n}; }},
    {"tree", Kind::reduce, &tree::reduce,
     [](Terms t) { return Cost{t.floor_lg(), t.off_root(t.n)}; }, Keeps::its_own},

    {"butterfly", Kind::all_reduce, &butterfly::plain.all_reduce, butterfly_all_reduce,
     Keeps::pairwise},
    {"butterfly", Kind::all_reduce, &butterfly::plain.unsplit_all_reduce, unsplit_butterfly,
     Keeps::pairwise},
    {"butterfly", Kind::reduce_scatter, &butterfly::plain.reduce_scatter, butterfly_halving,
     Keeps::pairwise},
    {"butterfly", Kind::reduce, &butterfly::plain.reduce, butterfly_reduce, Keeps::pairwise},
    {"butterfly, rounding once", Kind::all_reduce, &butterfly::rounding_once.all_reduce,
     butterfly_all_reduce, Keeps::pairwise},
    {"butterfly, rounding once", Kind::all_reduce, &butterfly::rounding_once.unsplit_all_reduce,
     unsplit_butterfly, Keeps::pairwise},
    {"butterfly, rounding once", Kind::reduce_scatter, &butterfly::rounding_once.reduce_scatter,
     butterfly_halving, Keeps::pairwise},
    {"butterfly, rounding once", Kind::reduce, &butterfly::rounding_once.reduce, butterfly_reduce,
     Keeps::pairwise},
});

}  // namespace uvcoll::detail::planner_costs
