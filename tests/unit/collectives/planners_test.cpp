#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/names.hpp"
#include "collectives/selection.hpp"
#include "support/catch.hpp"
#include "unit/collectives/symbolic_run.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

constexpr int most_ranks = 33;

/// The type of `bit_width` differs between standard libraries.
std::size_t bits_in(std::size_t value) { return static_cast<std::size_t>(std::bit_width(value)); }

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

Cost with_proxies(Terms t, Cost among_core) {
  if (t.p == t.core()) return among_core;
  const bool is_proxy = t.r + t.core() < t.p;
  return {among_core.steps + 2, t.r >= t.core() ? t.n : among_core.sent + (is_proxy ? t.n : 0)};
}

struct Entry {
  std::string_view family;
  Kind kind;
  const Planner* planner;
  Cost (*cost)(Terms);  // With a node for each rank.
};

Cost one_exchange(Terms t) { return {1, t.others_chunks()}; }
Cost one_lap(Terms t) { return {t.p - 1, t.others_chunks()}; }
Cost chain(Terms t) { return {t.p - 1, t.r == t.p - 1 ? 0 : t.n}; }
Cost log_step_gather(Terms t) { return {t.ceil_lg(), (t.p - 1) * t.n}; }

/// A part goes as many hops as its distance has ones.
Cost transposition(Terms t) {
  std::size_t hops = 0;
  for (std::size_t distance = 0; distance != t.p; ++distance) {
    hops += static_cast<std::size_t>(std::popcount(distance));
  }
  return {2 * t.ceil_lg(), (hops * t.n / t.p) + t.others_chunks()};
}

constexpr auto entries = std::to_array<Entry>({
    {"ring", Kind::all_reduce, &ring::all_reduce,
     [](Terms t) { return Cost{2 * (t.p - 1), 2 * t.others_chunks()}; }},
    {"ring", Kind::reduce_scatter, &ring::reduce_scatter, one_lap},
    {"ring", Kind::all_gather, &ring::all_gather, one_lap},
    {"ring", Kind::reduce, &ring::reduce,
     [](Terms t) { return Cost{t.p, t.others_chunks() + t.off_root(t.n / t.p)}; }},
    {"ring", Kind::broadcast, &ring::broadcast, chain},
    {"ring", Kind::exclusive_scan, &ring::exclusive_scan, chain},
    {"ring, rounding once", Kind::exclusive_scan, &ring::exclusive_scan_rounding_once, chain},

    {"ring of nodes", Kind::all_reduce, &node_ring::all_reduce,
     [](Terms t) { return Cost{(2 * t.p) - 1, 2 * t.others_chunks()}; }},
    {"ring of nodes", Kind::reduce_scatter, &node_ring::reduce_scatter,
     [](Terms t) { return Cost{t.p, t.others_chunks()}; }},
    {"ring of nodes", Kind::all_gather, &node_ring::all_gather, one_lap},
    {"ring of nodes", Kind::reduce, &node_ring::reduce,
     [](Terms t) { return Cost{t.p + 1, t.others_chunks() + t.off_root(t.n / t.p)}; }},

    {"reducers", Kind::all_reduce, &reducers::all_reduce,
     [](Terms t) { return Cost{2, 2 * t.others_chunks()}; }},
    {"reducers", Kind::reduce, &reducers::reduce,
     [](Terms t) { return Cost{2, t.others_chunks() + t.off_root(t.n / t.p)}; }},

    {"direct", Kind::all_reduce, &direct::all_reduce,
     [](Terms t) { return Cost{2, 2 * t.others_chunks()}; }},
    {"direct", Kind::reduce_scatter, &direct::reduce_scatter, one_exchange},
    {"direct", Kind::all_gather, &direct::all_gather, one_exchange},
    {"direct", Kind::all_to_all, &direct::all_to_all, one_exchange},
    {"direct", Kind::reduce, &direct::reduce,
     [](Terms t) { return Cost{2, t.others_chunks() + t.off_root(t.n / t.p)}; }},
    {"direct", Kind::broadcast, &direct::broadcast,
     [](Terms t) { return Cost{1, t.on_root((t.p - 1) * t.n)}; }},
    {"direct", Kind::exclusive_scan, &direct::exclusive_scan,
     [](Terms t) { return Cost{1, (t.p - 1 - t.r) * t.n}; }},
    {"direct", Kind::gather, &direct::gather,
     [](Terms t) { return Cost{1, t.off_root(t.n / t.p)}; }},
    {"direct", Kind::scatter, &direct::scatter,
     [](Terms t) { return Cost{1, t.on_root(t.others_chunks())}; }},
    {"direct", Kind::barrier, &direct::barrier, [](Terms) { return Cost{1, 0}; }},

    {"gathered", Kind::all_reduce, &gathered::all_reduce,
     [](Terms t) { return Cost{1, (t.p - 1) * t.n}; }},
    {"gathered", Kind::reduce, &gathered::reduce, [](Terms t) { return Cost{1, t.off_root(t.n)}; }},

    {"gathering", Kind::all_reduce, &leaders::gathering_all_reduce, log_step_gather},
    {"gathering", Kind::reduce_scatter, &leaders::gathering_reduce_scatter, log_step_gather},
    {"transposing", Kind::all_reduce, &leaders::transposing_all_reduce, transposition},
    {"transposing", Kind::reduce_scatter, &leaders::transposing_reduce_scatter, transposition},
    {"transposing", Kind::reduce, &leaders::transposing_reduce, transposition},

    {"dissemination", Kind::all_gather, &dissemination::all_gather,
     [](Terms t) { return Cost{t.ceil_lg(), t.others_chunks()}; }},
    {"dissemination", Kind::barrier, &dissemination::barrier,
     [](Terms t) { return Cost{t.ceil_lg(), 0}; }},

    {"halving-doubling", Kind::all_reduce, &halving_doubling::all_reduce,
     [](Terms
            t) { return with_proxies(t, {2 * t.floor_lg(), 2 * (t.core() - 1) * t.n / t.core()}); }},
    {"recursive doubling", Kind::all_reduce, &halving_doubling::recursive_doubling,
     [](Terms t) { return with_proxies(t, {t.floor_lg(), t.floor_lg() * t.n}); }},

    {"tree", Kind::all_reduce, &tree::all_reduce,
     [](Terms t) { return Cost{2 * t.floor_lg(), t.off_root(t.n) + (t.children() * t.n)}; }},
    {"tree", Kind::broadcast, &tree::broadcast,
     [](Terms t) { return Cost{t.floor_lg(), t.children() * t.n}; }},
    {"tree", Kind::reduce, &tree::reduce,
     [](Terms t) { return Cost{t.floor_lg(), t.off_root(t.n)}; }},
});

/// Every awkward count from the first and the last root, and one of them from each other root.
std::vector<SymbolicCall> awkward_calls(const Planner& planner, Kind kind, int world) {
  const auto p = static_cast<std::size_t>(world);
  const std::array<std::size_t, 6> counts{0, 1, p - 1, p, p + 1, (3 * p) + (p / 2)};
  const bool takes_counts =
      kind == Kind::all_gather || kind == Kind::gather || kind == Kind::all_to_all;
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

bool all_alike(const SymbolicResult& result) {
  return std::ranges::adjacent_find(result.outputs, std::ranges::not_equal_to()) ==
         result.outputs.end();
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
  return entry.family == "ring of nodes" || entry.family == "transposing";
}

/// A call for each planner and nodes that may be selected. Whatever the thresholds are, sizes at
/// every power of two fall on each side of them.
std::vector<SymbolicCall> selectable(Kind kind, DType type, int world, Algorithm algorithm) {
  const std::size_t typical = kind == Kind::barrier ? 0 : static_cast<std::size_t>(world) + 2;
  std::vector<SymbolicCall> calls;
  for (const std::vector<int>& firsts : layouts_of(world)) {
    std::set<const Planner*> planners;
    for (const Transport transport : {Transport::automatic, Transport::pipe, Transport::tcp}) {
      for (std::size_t count = 0; count < std::size_t{1} << 30U; count = (2 * count) + 1) {
        const Chunks chunks(count, world);
        PlanInput input{
            .world = world, .chunks = chunks, .received = chunks, .nodes = Nodes(firsts)};
        const Planner& planner = select_planner(
            kind, element_of(type), Tuning{Mode::concurrent, algorithm, transport}, input);
        if (!planners.insert(&planner).second) continue;
        calls.push_back({&planner, kind, world, has_root(kind) ? world / 2 : 0, typical});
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
SymbolicResult run_automatic(Kind kind, DType type, std::size_t bytes, int nodes, int node_size) {
  const int world = nodes * node_size;
  SymbolicCall call{nullptr, kind, world, 0, 4 * static_cast<std::size_t>(world)};
  call.node_firsts = equal_nodes(nodes, node_size);
  const Chunks chunks(bytes / size_of(type), world);
  PlanInput input{
      .world = world, .chunks = chunks, .received = chunks, .nodes = Nodes(call.node_firsts)};
  call.planner =
      &select_planner(kind, element_of(type),
                      Tuning{Mode::concurrent, Algorithm::automatic, Transport::tcp}, input);
  if (input.nodes.count() == world) call.node_firsts.clear();
  return run_symbolically(call);
}

/// Enough to cross every threshold on the number of ranks.
constexpr std::array some_worlds{2, 3, 4, 5, 8, 9, 16, 17, most_ranks};

constexpr std::array reductions{Kind::all_reduce, Kind::reduce_scatter, Kind::reduce,
                                Kind::exclusive_scan};

}  // namespace

TEST_CASE("every planner gives the right result for up to 33 ranks") {
  for (const Entry& entry : entries) {
    INFO(entry.family << " " << name_of(entry.kind));
    for (int world = 2; world <= most_ranks; ++world) {
      CAPTURE(world);
      for (const SymbolicCall& call : awkward_calls(*entry.planner, entry.kind, world)) {
        SymbolicResult result;
        REQUIRE_NOTHROW(result = run_symbolically(call));
        if (entry.kind == Kind::all_reduce) REQUIRE(all_alike(result));
      }
    }
  }
}

TEST_CASE("planners that take nodes give the same results on any nodes") {
  for (const Entry& entry : entries) {
    INFO(entry.family << " " << name_of(entry.kind));
    for (const std::vector<int>& firsts : std::vector<std::vector<int>>{{0, 2},
                                                                        {0, 5},
                                                                        {0, 1, 3},
                                                                        {0, 3, 6},
                                                                        {0, 2, 5, 9},
                                                                        {0, 3, 4, 6, 7, 10},
                                                                        equal_nodes(7, 2)}) {
      if (!entry.planner->takes(Nodes(firsts))) continue;
      if (firsts.size() == 2 && needs_several_nodes(entry)) continue;
      std::size_t turn = 0;
      for (SymbolicCall call : awkward_calls(*entry.planner, entry.kind, firsts.back())) {
        const SymbolicResult flat = run_symbolically(call);
        call.node_firsts = firsts;
        call.grain = 1 + (turn++ % 5);
        SymbolicResult result;
        REQUIRE_NOTHROW(result = run_symbolically(call));
        REQUIRE((result.outputs == flat.outputs));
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
      CHECK(run_automatic(kind, DType::bfloat16, bytes, 32, 1).most_peers <= 2 * 5);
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
        for (const DType type : {DType::float32, DType::float16}) {
          for (const SymbolicCall& call : selectable(kind, type, world, Algorithm(i))) {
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
            CHECK(run_symbolically(call).in_ring_order);
          }
        }
      }
    }
  }
  CHECK_FALSE(run_typical(&tree::all_reduce, Kind::all_reduce, 4).in_ring_order);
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

TEST_CASE("the checker refuses bad plans") {
  const auto run = [](void (*plan)(Plan&, const PlanInput&), bool in_place = false) {
    const Planner planner{plan, Planner::Slices::nothing};
    return run_symbolically({&planner, Kind::all_reduce, 2, 0, 4, false, in_place});
  };
  const auto swap_and_add = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.send(input.right(), in(input.window()));
    plan.fold(out(input.window()), {from(input.left()), in(input.window())});
  };
  const auto send_first = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.send(input.right(), in(input.window()));
    plan.next_round();
    plan.receive(input.left(), out(input.window()));
  };
  const auto add_twice = [](Plan& plan, const PlanInput& input) {
    plan.next_round();
    plan.fold(out(input.window()), {in(input.window()), in(input.window())});
  };
  CHECK_THROWS_WITH(run(swap_and_add), contains("not divided"));
  CHECK_THROWS_WITH(run(swap_and_add, true), contains("also sent"));
  CHECK_THROWS_WITH(run(send_first), contains("deadlock"));
  CHECK_THROWS_WITH(run(add_twice), contains("added twice"));
  CHECK_THROWS_WITH(run(direct::single_rank.plan), contains("wrong contributions"));

  const auto overwrite_loan = [](Plan& plan, const PlanInput& input) {
    gathered::all_reduce.plan(plan, input);
    plan.overwrites_posts = false;
  };
  const Planner planner{overwrite_loan, Planner::Slices::nothing, Planner::Takes::one_node};
  CHECK_THROWS_WITH(
      run_symbolically({&planner, Kind::all_reduce, 2, 0, 4, false, true, unsliced, {0, 2}}),
      contains("lent is written"));
}
