#include "simulator/regroup/world.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace uvcoll::simulator::regroup {

std::string describe(Origins set) {
  std::vector<int> origins;
  for (int origin = 0; origin != static_cast<int>(set.size()); ++origin) {
    if (holds(set, origin)) origins.push_back(origin);
  }
  return fmt::format("{}", origins);
}

Roster::Roster(int number, std::vector<int> members)
    : generation(number), origins(std::move(members)) {
  for (const int origin : origins) all |= only(origin);
}

World::World(std::uint64_t seed)
    : random(Random(1).fork(seed)),
      fate(make_fate(random)),
      next_turn(static_cast<std::size_t>(fate.world)),
      ended_at(next_turn.size(), never),
      runs_from_(next_turn.size()) {}

void World::note(Mishap::Moment moment, const Roster& roster, int actor) {
  for (Mishap& mishap : fate.mishaps) {
    if (mishap.generation != roster.generation || mishap.moment != moment) continue;
    if (--mishap.count != 0) continue;
    switch (mishap.victim) {
      case Mishap::Victim::whoever_acts: strike(mishap, roster, actor); break;
      case Mishap::Victim::rank_0: strike(mishap, roster, roster.origins.front()); break;
      case Mishap::Victim::anyone: strike(mishap, roster, random.among(roster.origins)); break;
    }
  }
}

bool World::has_struck(int generation) const {
  const auto first = std::ranges::find(fate.mishaps, generation, &Mishap::generation);
  return first != fate.mishaps.end() && first->count <= 0;
}

void World::strike(const Mishap& mishap, const Roster& roster, int victim) {
  if (has_ended(victim)) return;
  if (mishap.type == Mishap::Type::death) {
    kill(mishap, roster, victim);
  } else if (mishap.type == Mishap::Type::stop) {
    stops.push_back({victim, {now, now + mishap.length}});
    at(runs_from_, victim) = std::max(runs_from(victim), now + mishap.length);
    tell(fmt::format("{} is stopped for {} ms", victim, mishap.length.count()));
  } else if (roster.size() > 1) {
    cut(mishap, roster, victim);
  }
}

void World::kill(const Mishap& mishap, const Roster& roster, int victim) {
  using enum Mishap::Moment;
  end(victim);
  killed |= only(victim);
  tell(fmt::format("{} dies", victim));
  if (victim == roster.origins.front()) see(Sight::death_of_rank_0);
  switch (mishap.moment) {
    case training_turn: see(Sight::death_in_training); break;
    case voting_turn:
    case message: see(Sight::death_in_vote); break;
    case leaders_message: see(Sight::death_of_leader); break;
    case join: see(Sight::death_in_join); break;
  }
}

void World::cut(const Mishap& mishap, const Roster& roster, int victim) {
  using enum Mishap::Type;
  const auto grow = [&](Origins side, int size) {
    while (std::cmp_less(side.count(), size)) side |= only(random.among(roster.origins));
    return side;
  };
  Origins from = only(victim);
  if (mishap.type == halves) {
    from = grow(from, roster.size() / 2);
  } else if (mishap.type != cut_pair) {
    from = grow(from, random.between(1, roster.size() - 1));
  }
  const Origins to = (mishap.type == cut_pair ? grow(from, 2) : roster.all) & ~from;
  const bool both_ways = mishap.type != one_way_partition;
  cuts.push_back({from, to, both_ways, mishap.refuses, {now, now + mishap.length}});
  tell(fmt::format("{} {} {} is {} for {} ms", describe(from), both_ways ? "<->" : "->",
                   describe(to), mishap.refuses ? "refused" : "cut", mishap.length.count()));

  if (mishap.type == cut_pair) return;
  see(both_ways ? Sight::partition : Sight::one_way_partition);
  if (both_ways && from.count() == to.count()) see(Sight::even_halves);
}

void World::end(int origin) {
  at(ended_at, origin) = std::min(at(ended_at, origin), now);
  at(runs_from_, origin) = never;
}

const Cut* World::cut_between(int sender, int receiver) const {
  for (const Cut& cut : cuts) {
    if (now < cut.period.end && cut.blocks(sender, receiver)) return &cut;
  }
  return nullptr;
}

void World::tell(const std::string& event) {
  story += fmt::format("\n  at {} ms, {}", now.count(), event);
}

void World::report(const Roster& roster, const std::string& complaint) {
  if (!first_problem.empty()) return;
  first_problem = fmt::format("in generation {}, {}", roster.generation, complaint);
}

}  // namespace uvcoll::simulator::regroup
