#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>
#include <string_view>
#include <vector>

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
  Cost (*cost)(Terms);
};

Cost one_exchange(Terms t) { return {1, t.others_chunks()}; }
Cost one_lap(Terms t) { return {t.p - 1, t.others_chunks()}; }
Cost chain(Terms t) { return {t.p - 1, t.r == t.p - 1 ? 0 : t.n}; }

constexpr auto entries = std::to_array<Entry>({
    {"ring", Kind::all_reduce, &ring::all_reduce,
     [](Terms t) { return Cost{2 * (t.p - 1), 2 * t.others_chunks()}; }},
    {"ring", Kind::reduce_scatter, &ring::reduce_scatter, one_lap},
    {"ring", Kind::all_gather, &ring::all_gather, one_lap},
    {"ring", Kind::reduce, &ring::reduce,
     [](Terms t) { return Cost{t.p, t.others_chunks() + t.off_root(t.n / t.p)}; }},
    {"ring", Kind::broadcast, &ring::broadcast, chain},
    {"ring", Kind::exclusive_scan, &ring::exclusive_scan, chain},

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
    {"gathered in log steps", Kind::all_reduce, &gathered::log_step_all_reduce,
     [](Terms t) { return Cost{t.ceil_lg(), (t.p - 1) * t.n}; }},
    {"gathered", Kind::reduce, &gathered::reduce, [](Terms t) { return Cost{1, t.off_root(t.n)}; }},

    {"dissemination", Kind::all_gather, &dissemination::all_gather,
     [](Terms t) { return Cost{t.ceil_lg(), t.others_chunks()}; }},
    {"dissemination", Kind::barrier, &dissemination::barrier,
     [](Terms t) { return Cost{t.ceil_lg(), 0}; }},

    {"halving-doubling", Kind::all_reduce, &halving_doubling::all_reduce,
     [](Terms t) {
       return with_proxies(t, {2 * t.floor_lg(), 2 * (t.core() - 1) * t.n / t.core()});
     }},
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
    for (SymbolicCall call : std::vector(calls)) change(calls.emplace_back(call));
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

/// Whatever the thresholds are, sizes at every power of two fall on each side of them.
std::set<const Planner*> selectable(Kind kind, DType type, int world, Algorithm algorithm) {
  std::set<const Planner*> planners;
  for (std::size_t i = 0; i != names<Transport>.size(); ++i) {
    const Tuning tuning{Mode::concurrent, algorithm, static_cast<Transport>(i)};
    for (std::size_t count = 0; count < std::size_t{1} << 36U; count = (2 * count) + 1) {
      planners.insert(select_planner(kind, element_of(type), count, world, tuning).planner);
    }
  }
  return planners;
}

SymbolicResult run_typical(const Planner* planner, Kind kind, int world) {
  const std::size_t count = kind == Kind::barrier ? 0 : static_cast<std::size_t>(world) + 2;
  return run_symbolically({planner, kind, world, has_root(kind) ? world / 2 : 0, count});
}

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

TEST_CASE("every collective has a right plan for a world of one") {
  for (const Entry& entry : entries) {
    INFO(name_of(entry.kind));
    for (const Planner* planner : selectable(entry.kind, DType::float32, 1, Algorithm::automatic)) {
      for (const SymbolicCall& call : awkward_calls(*planner, entry.kind, 1)) {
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
      SymbolicCall call{entry.planner, entry.kind, world, 0, 200};
      const SymbolicResult whole = run_symbolically(call);
      call.slice = 8;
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
  for (int world = 2; world <= most_ranks; ++world) {
    for (std::size_t i = 0; i != names<Algorithm>.size(); ++i) {
      for (auto k = 0; k != static_cast<int>(Kind::split); ++k) {
        const auto kind = static_cast<Kind>(k);
        for (const Planner* planner : selectable(kind, DType::float32, world, Algorithm(i))) {
          const auto* const entry = std::ranges::find(entries, planner, &Entry::planner);
          REQUIRE((entry != entries.end() && entry->kind == kind));
        }
      }
    }
  }
}

TEST_CASE("automatic, ring and direct add in ring order") {
  for (int world = 2; world <= most_ranks; ++world) {
    for (const Kind kind : reductions) {
      std::set<const Planner*> planners;
      for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ring, Algorithm::direct}) {
        planners.merge(selectable(kind, DType::float32, world, algorithm));
        planners.merge(selectable(kind, DType::float16, world, algorithm));
      }
      CAPTURE(world, name_of(kind));
      for (const Planner* planner : planners)
        CHECK(run_typical(planner, kind, world).in_ring_order);
    }
  }
  CHECK_FALSE(run_typical(&tree::all_reduce, Kind::all_reduce, 4).in_ring_order);
}

TEST_CASE("automatic and direct round 16-bit floats once") {
  for (int world = 2; world <= most_ranks; ++world) {
    for (const Kind kind : reductions) {
      std::set<const Planner*> planners;
      for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct}) {
        planners.merge(selectable(kind, DType::float16, world, algorithm));
        planners.merge(selectable(kind, DType::bfloat16, world, algorithm));
      }
      CAPTURE(world, name_of(kind));
      for (const Planner* planner : planners)
        CHECK(run_typical(planner, kind, world).roundings <= 1);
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
}
