#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/names.hpp"
#include "collectives/selection.hpp"
#include "support/catch.hpp"
#include "unit/collectives/planner_costs.hpp"
#include "unit/collectives/symbolic_run.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;
using namespace uvcoll::detail::planner_costs;

namespace {

constexpr int most_ranks = 33;

/// Every awkward count from the first and the last root, and one of them from each other root.
std::vector<SymbolicCall> awkward_calls(const Planner& planner, Kind kind, int world) {
  const auto p = static_cast<std::size_t>(world);
  const std::array<std::size_t, 6> counts{0, 1, p - 1, p, p + 1, (3 * p) + (p / 2)};
  const bool takes_counts = kind == Kind::all_gather || kind == Kind::gather ||
                            kind == Kind::all_to_all || kind == Kind::scatter ||
                            kind == Kind::reduce_scatter;
  std::vector<SymbolicCall> calls;
  for (int root = 0; root != (has_root(kind) ? world : 1); ++root) {
    for (std::size_t i = 0; i != (kind == Kind::barrier ? 1 : counts.size()); ++i) {
      if (root != 0 && root != world - 1 && i != static_cast<std::size_t>(root) % 6) continue;
      calls.push_back({&planner, kind, world, root, counts[i]});
    }
  }
  const auto also = [&](auto change) {
    for (const SymbolicCall& call : std::vector(calls)) change(calls.emplace_back(call));
  };
  if (takes_counts) also([](SymbolicCall& call) { call.uneven = true; });
  if (kind != Kind::all_to_all && kind != Kind::broadcast) {
    also([](SymbolicCall& call) { call.in_place = true; });
  }
  if (planner.slices != Planner::Slices::nothing) {
    const std::size_t parts = planner.slices == Planner::Slices::each_chunk ? 3 * p : 3;
    also([&](SymbolicCall& call) { call.slice = 1 + (call.count / parts); });
  }
  return calls;
}

/// In each order that the planner claims.
std::vector<SymbolicCall> awkward_calls(const Entry& entry, int world) {
  std::vector<SymbolicCall> calls = awkward_calls(*entry.planner, entry.kind, world);
  if (entry.keeps != Keeps::pairwise && entry.keeps != Keeps::either) return calls;
  const std::vector in_ring_order = entry.keeps == Keeps::either ? calls : decltype(calls)();
  for (SymbolicCall& call : calls) call.order = Order::pairwise;
  calls.insert(calls.end(), in_ring_order.begin(), in_ring_order.end());
  return calls;
}

bool all_alike(const SymbolicResult& result) {
  return std::ranges::adjacent_find(result.outputs, std::ranges::not_equal_to()) ==
         result.outputs.end();
}

/// A sum that is taken in several folds has been through more.
bool alike_but_for_rounding(const std::vector<Symbol>& a, const std::vector<Symbol>& b) {
  return std::ranges::equal(a, b, [](Symbol left, const Symbol& right) {
    left.roundings = right.roundings;
    return left == right;
  });
}

/// `count` nodes of `size` ranks each.
std::vector<int> equal_nodes(int count, int size) {
  std::vector<int> firsts;
  for (int i = 0; i <= count; ++i) firsts.push_back(i * size);
  return firsts;
}

/// A node for each rank, one for all, and several of unequal sizes.
std::vector<std::vector<int>> layouts_of(int world) {
  std::vector layouts{equal_nodes(world, 1), equal_nodes(1, world)};
  if (world >= 3) layouts.push_back({0, (world + 1) / 2, world});
  if (world >= 8) layouts.push_back({0, 2, 5, world - 1, world});
  return layouts;
}

bool needs_several_nodes(const Entry& entry) {
  return entry.family == "ring of nodes" || entry.family == "transposing" ||
         entry.keeps == Keeps::pairwise;
}

/// A call for each planner and nodes that may be selected. Whatever the thresholds are, sizes at
/// every power of two fall on each side of them.
std::vector<SymbolicCall> selectable(Kind kind, DType type, int world, Algorithm algorithm,
                                     Order order = Order::ring, Mode mode = Mode::concurrent) {
  const std::size_t typical = kind == Kind::barrier ? 0 : static_cast<std::size_t>(world) + 2;
  std::vector<SymbolicCall> calls;
  for (const std::vector<int>& firsts : layouts_of(world)) {
    std::set<const Planner*> planners;
    for (const Transport transport : {Transport::automatic, Transport::pipe, Transport::tcp}) {
      for (std::size_t count = 0; count < std::size_t{1} << 30U; count = (2 * count) + 1) {
        const Chunks chunks(count, world);
        PlanInput input{
            .world = world, .chunks = chunks, .received = chunks, .nodes = Nodes(firsts)};
        const Planner& planner = select_planner(kind, element_of(type),
                                                Tuning{mode, algorithm, transport, order}, input);
        if (!planners.insert(&planner).second) continue;
        calls.push_back({&planner, kind, world, has_root(kind) ? world / 2 : 0, typical});
        calls.back().order = input.order;
        if (input.nodes.count() != world) calls.back().node_firsts = firsts;
      }
    }
  }
  return calls;
}

SymbolicResult run_typical(const Planner* planner, Kind kind, int world) {
  return run_symbolically({planner, kind, world, 0, static_cast<std::size_t>(world) + 2});
}

/// What `automatic` does between hosts.
SymbolicResult run_automatic(Kind kind, DType type, std::size_t bytes, int nodes, int node_size,
                             Order order = Order::ring) {
  const int world = nodes * node_size;
  SymbolicCall call{nullptr, kind, world, 0, 4 * static_cast<std::size_t>(world)};
  call.node_firsts = equal_nodes(nodes, node_size);
  const Chunks chunks(bytes / size_of(type), world);
  PlanInput input{
      .world = world, .chunks = chunks, .received = chunks, .nodes = Nodes(call.node_firsts)};
  call.planner =
      &select_planner(kind, element_of(type),
                      Tuning{Mode::concurrent, Algorithm::automatic, Transport::tcp, order}, input);
  call.order = input.order;
  if (input.nodes.count() == world) call.node_firsts.clear();
  return run_symbolically(call);
}

/// Enough to cross every threshold on the number of ranks.
constexpr std::array some_worlds{2, 3, 4, 5, 8, 9, 16, 17, most_ranks};

constexpr std::array reductions{Kind::all_reduce, Kind::reduce_scatter, Kind::reduce,
                                Kind::exclusive_scan, Kind::inclusive_scan};
constexpr std::array orders{Order::ring, Order::pairwise};

}  // namespace

TEST_CASE("every planner gives the right result in the order that it claims, for up to 33 ranks") {
  for (const Entry& entry : entries) {
    INFO(entry.family << " " << name_of(entry.kind));
    for (int world = 2; world <= most_ranks; ++world) {
#ifdef __SANITIZE_ADDRESS__  // It only has to see each path. The other builds prove every world.
      if (std::ranges::count(some_worlds, world) == 0) continue;
#endif
      CAPTURE(world);
      // In pairwise order, large worlds take turns at the awkward calls.
      for (int turn = world; const SymbolicCall& call : awkward_calls(entry, world)) {
        if (call.order == Order::pairwise && world > 12 && turn++ % 7 > 1) continue;
        SymbolicResult result;
        REQUIRE_NOTHROW(result = run_symbolically(call));
        if (entry.kind == Kind::all_reduce) REQUIRE(all_alike(result));
        if (entry.keeps != Keeps::its_own) REQUIRE(result.keeps_order);
      }
    }
  }
}

TEST_CASE("planners that take nodes give the same results on any nodes") {
  for (const Entry& entry : entries) {
    INFO(entry.family << " " << name_of(entry.kind));
    for (const std::vector<int>& firsts :
         std::vector<std::vector<int>>{{0, 2},
                                       {0, 5},
                                       {0, 1, 3},
                                       {0, 3, 6},
                                       {0, 2, 5, 9},
                                       {0, 3, 4, 6, 7, 10},
                                       equal_nodes(7, 2),
                                       equal_nodes(4, 3),
                                       equal_nodes(4, 4),
                                       {0, 7, 8, 13, 14, 19, 21}}) {
      if (!entry.planner->takes(Nodes(firsts))) continue;
      if (firsts.size() == 2 && needs_several_nodes(entry)) continue;
      std::size_t turn = 0;
      for (SymbolicCall call : awkward_calls(entry, firsts.back())) {
        const SymbolicResult flat = run_symbolically(call);
        call.node_firsts = firsts;
        call.grain = 1 + (turn++ % 5);
        SymbolicResult result;
        REQUIRE_NOTHROW(result = run_symbolically(call));
        const bool rounds_often = entry.family == "butterfly";
        REQUIRE((rounds_often
                     ? std::ranges::equal(result.outputs, flat.outputs, alike_but_for_rounding)
                     : result.outputs == flat.outputs));
      }
    }
  }
}

TEST_CASE("what crosses a host's link for a large array does not grow with its ranks") {
  constexpr int hosts = 4;
  for (const int ranks : {2, 4, 8}) {
    const std::size_t n = 4 * hosts * static_cast<std::size_t>(ranks);
    const auto check = [&](Kind kind, int steps, std::size_t most_sent) {
      CAPTURE(ranks, name_of(kind));
      const SymbolicResult result = run_automatic(kind, DType::float32, 64 * MiB, hosts, ranks);
      CHECK(result.steps == steps);
      CHECK(std::ranges::max(result.sent_by_node) <= most_sent);
    };
    check(Kind::all_reduce, (2 * hosts) - 1, n * ((2 * hosts) - 1) / hosts);
    check(Kind::reduce_scatter, hosts, n);
    check(Kind::all_gather, hosts - 1, n * (hosts - 1) / hosts);
    check(Kind::reduce, hosts + 1, n * (hosts + 1) / hosts);
    check(Kind::broadcast, hosts - 1, n);
  }
}

TEST_CASE("pairwise order takes log steps between hosts for no more bytes than a ring") {
  for (const auto& [hosts, ranks, steps] :
       {std::tuple(4, 4, 2), {8, 2, 3}, {6, 8, 2}, {32, 1, 5}}) {
    const auto h = static_cast<std::size_t>(hosts);
    const std::size_t n = 4 * h * static_cast<std::size_t>(ranks);
    CAPTURE(hosts, ranks);
    const SymbolicResult large =
        run_automatic(Kind::all_reduce, DType::float32, 64 * MiB, hosts, ranks, Order::pairwise);
    CHECK(large.steps == 2 * steps);
    CHECK(std::ranges::max(large.sent_by_node) == 2 * n * (h - 1) / h);
    const SymbolicResult small =
        run_automatic(Kind::all_reduce, DType::float32, 4 * KiB, hosts, ranks, Order::pairwise);
    CHECK(small.steps == steps);
    CHECK(std::ranges::max(small.sent_by_node) <= n * static_cast<std::size_t>(steps + 1));
  }
}

TEST_CASE("small and middle sizes take log steps between hosts") {
  for (const Kind kind :
       {Kind::all_reduce, Kind::reduce_scatter, Kind::all_gather, Kind::reduce, Kind::broadcast}) {
    for (const std::size_t bytes : {8UL, KiB, 64 * KiB}) {
      CAPTURE(name_of(kind), bytes);
      CHECK(run_automatic(kind, DType::float32, bytes, 32, 1).steps <= 2 * 5);
      CHECK(run_automatic(kind, DType::float32, bytes, 31, 2).steps <= 2 * 5);
    }
  }
}

TEST_CASE("16-bit sums on many ranks need few links") {
  for (const Kind kind : reductions) {
    for (const std::size_t bytes : {64 * KiB, 64 * MiB}) {
      CAPTURE(name_of(kind), bytes);
      for (const Order order : orders) {
        CHECK(run_automatic(kind, DType::bfloat16, bytes, 32, 1, order).most_peers <= 2 * 5);
      }
    }
  }
}

TEST_CASE("every collective has a right plan for a world of one") {
  for (const Entry& entry : entries) {
    INFO(name_of(entry.kind));
    for (const auto& chosen : selectable(entry.kind, DType::float32, 1, Algorithm::automatic)) {
      for (const SymbolicCall& call : awkward_calls(*chosen.planner, entry.kind, 1)) {
        REQUIRE(run_symbolically(call).steps == 0);
      }
    }
  }
}

TEST_CASE("steps and bytes are the stated costs") {
  for (const Entry& entry : entries) {
    INFO(entry.family << " " << name_of(entry.kind));
    for (std::size_t p = 2; p <= most_ranks; ++p) {
      if (entry.keeps == Keeps::pairwise && factors_of(p >> std::countr_zero(p)).size() > 1)
        continue;
      const std::size_t n = entry.kind == Kind::barrier ? 0 : std::lcm(p, std::bit_floor(p));
      const std::size_t root = has_root(entry.kind) ? p / 2 : 0;
      const SymbolicResult result = run_symbolically(
          {entry.planner, entry.kind, static_cast<int>(p), static_cast<int>(root), n});
      std::vector<std::size_t> stated(p);
      for (std::size_t r = 0; r != p; ++r) stated[(root + r) % p] = entry.cost({p, n, r}).sent;
      CAPTURE(p, n);
      REQUIRE(static_cast<std::size_t>(result.steps) == entry.cost({p, n, 0}).steps);
      REQUIRE(result.sent == stated);
    }
  }
}

TEST_CASE("slicing changes neither the order nor the bytes") {
  for (const Entry& entry : entries) {
    if (entry.planner->slices == Planner::Slices::nothing) continue;
    INFO(entry.family << " " << name_of(entry.kind));
    for (const int world : {2, 3, 6, 8}) {
      SymbolicCall call{entry.planner, entry.kind, world, 0, 408};
      const SymbolicResult whole = run_symbolically(call);
      call.slice = 24;  // Which any of these worlds can cut evenly.
      const SymbolicResult sliced = run_symbolically(call);
      CHECK((sliced.outputs == whole.outputs));
      CHECK(sliced.sent == whole.sent);
    }
  }
}

TEST_CASE("both forms of halving-doubling add in the same order") {
  for (int world = 2; world <= most_ranks; ++world) {
    CAPTURE(world);
    CHECK((run_typical(&halving_doubling::all_reduce, Kind::all_reduce, world).outputs ==
           run_typical(&halving_doubling::recursive_doubling, Kind::all_reduce, world).outputs));
  }
}

TEST_CASE("the checker knows every planner that can be selected") {
  for (const int world : some_worlds) {
    for (std::size_t i = 0; i != names<Algorithm>.size(); ++i) {
      for (auto k = 0; k != static_cast<int>(Kind::split); ++k) {
        const auto kind = static_cast<Kind>(k);
        for (const auto& [type, order] : {std::pair(DType::float32, Order::ring),
                                          {DType::float16, Order::ring},
                                          {DType::float32, Order::pairwise},
                                          {DType::float16, Order::pairwise}}) {
          if (order == Order::pairwise && !(reduces(kind) && keeps_pairwise_order(Algorithm(i))))
            continue;
          for (const SymbolicCall& call : selectable(kind, type, world, Algorithm(i), order)) {
            const auto* const entry = std::ranges::find(entries, call.planner, &Entry::planner);
            REQUIRE((entry != entries.end() && entry->kind == kind));
            REQUIRE((call.node_firsts.size() != 2 || !needs_several_nodes(*entry)));
          }
        }
      }
    }
  }
}

TEST_CASE("automatic, ring and direct add in ring order") {
  for (const int world : some_worlds) {
    for (const Kind kind : reductions) {
      CAPTURE(world, name_of(kind));
      for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ring, Algorithm::direct}) {
        for (const DType type : {DType::float32, DType::float16}) {
          for (const SymbolicCall& call : selectable(kind, type, world, algorithm)) {
            CHECK(run_symbolically(call).keeps_order);
          }
        }
      }
    }
  }
  CHECK_FALSE(run_typical(&tree::all_reduce, Kind::all_reduce, 4).keeps_order);
}

TEST_CASE("whatever is chosen for pairwise order keeps it and rounds 16-bit floats once") {
  for (const int world : some_worlds) {
    for (const Kind kind : reductions) {
      for (const auto& [algorithm, mode] : {std::pair(Algorithm::automatic, Mode::concurrent),
                                            {Algorithm::automatic, Mode::even_odd},
                                            {Algorithm::direct, Mode::concurrent},
                                            {Algorithm::halving_doubling, Mode::concurrent}}) {
        CAPTURE(world, name_of(kind), name_of(algorithm), name_of(mode));
        for (const DType type : {DType::float32, DType::float16}) {
          for (const SymbolicCall& call :
               selectable(kind, type, world, algorithm, Order::pairwise, mode)) {
            const SymbolicResult result = run_symbolically(call);
            CHECK((call.order == Order::pairwise && result.keeps_order));
            CHECK((type == DType::float32 || result.roundings <= 1));
          }
        }
      }
    }
  }
  for (const Planner* planner :
       {&ring::all_reduce, &tree::all_reduce, &halving_doubling::all_reduce}) {
    CHECK_FALSE(run_symbolically({.planner = planner,
                                  .kind = Kind::all_reduce,
                                  .world = 4,
                                  .count = 6,
                                  .order = Order::pairwise})
                    .keeps_order);
  }
}

TEST_CASE("automatic and direct round 16-bit floats once") {
  for (const int world : some_worlds) {
    for (const Kind kind : reductions) {
      CAPTURE(world, name_of(kind));
      for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct}) {
        for (const DType type : {DType::float16, DType::bfloat16}) {
          for (const SymbolicCall& call : selectable(kind, type, world, algorithm)) {
            CHECK(run_symbolically(call).roundings <= 1);
          }
        }
      }
    }
  }
  CHECK(run_typical(&ring::all_reduce, Kind::all_reduce, 4).roundings == 3);
}
