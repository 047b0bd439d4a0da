#include "simulator/regroup/life.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "simulator/regroup/election_check.hpp"
#include "simulator/regroup/process.hpp"

namespace uvcoll::simulator::regroup {

namespace {

/// Far more than a life's mishaps can account for.
constexpr std::size_t most_generations = 100;
constexpr int most_turns = 2'000'000;

/// Moves the clock on to the next turn, and says whose it is.
std::optional<int> wait_for_turn(World& world) {
  std::optional<int> chosen;
  Duration soonest = never;
  const int first = world.random.below(world.fate.world);
  for (int i = 0; i != world.fate.world; ++i) {
    const int origin = (first + i) % world.fate.world;
    const Duration due =
        std::max({world.now, at(world.next_turn, origin), world.runs_from(origin)});
    if (due >= soonest) continue;
    soonest = due;
    chosen = origin;
  }
  if (chosen) world.now = soonest;
  return chosen;
}

}  // namespace

LifeReport simulate_life(std::uint64_t seed) {
  World world(seed);
  std::vector<int> origins(static_cast<std::size_t>(world.fate.world));
  std::iota(origins.begin(), origins.end(), 0);
  History history;
  history.generations.emplace_back(world, Roster(0, origins), history.sent);
  std::deque<Process> processes;
  for (const int origin : origins) processes.emplace_back(world, history, origin);

  for (int turn = 0; world.first_problem.empty(); ++turn) {
    const std::optional<int> origin = wait_for_turn(world);
    if (!origin) break;
    at(world.next_turn, *origin) = at(processes, *origin).take_turn();
    if (turn == most_turns || history.generations.size() > most_generations) {
      world.report(history.generations.back().roster, "the ranks still find no end");
    }
  }
  for (const Generation& generation : history.generations) {
    check_liveness(world, generation.election);
  }
  if (world.first_problem.empty()) return {{}, world.sights};
  return {fmt::format("{}\n{}, each named by its origin:{}", world.first_problem,
                      describe(world.fate), world.story),
          world.sights};
}

}  // namespace uvcoll::simulator::regroup
