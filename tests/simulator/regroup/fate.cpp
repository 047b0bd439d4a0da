#include "simulator/regroup/fate.hpp"

#include <fmt/format.h>

#include "collectives/names.hpp"

namespace uvcoll::simulator::regroup {

namespace {

using Moment = Mishap::Moment;

int random_count(Random& random, Moment moment, int world) {
  switch (moment) {
    case Moment::training_turn: return random.between(1, random.pick({4, 60}) * world);
    case Moment::voting_turn: return random.between(1, random.pick({10, 300}) * world);
    case Moment::message: return random.between(1, 10 * world);
    case Moment::leaders_message: return random.between(1, 5 * world);
    case Moment::join: break;
  }
  return random.between(1, world);
}

Mishap random_mishap(Random& random, const Fate& fate, int generation, Moment moment) {
  using enum Mishap::Type;
  using enum Mishap::Victim;
  Mishap mishap{.generation = generation, .moment = moment};
  mishap.type = random.pick(
      {death, death, death, stop, stop, partition, halves, one_way_partition, cut_pair});
  mishap.count = random_count(random, moment, fate.world);
  mishap.victim = moment == Moment::leaders_message ? whoever_acts
                                                    : random.pick({whoever_acts, rank_0, anyone});
  if (mishap.type == stop || random.one_in(2)) {
    mishap.length = Duration(random.between(1, random.pick({300, 5'000, 30'000})));
  }
  mishap.refuses = random.one_in(3);
  return mishap;
}

void add_mishaps(Fate& fate, Random& random) {
  const bool only_deaths = random.one_in(3);
  for (int generation = 0; generation != fate.failures; ++generation) {
    Moment moment = Moment::training_turn;
    for (int left = random.between(1, 2 + (fate.world / 4)); left != 0; --left) {
      fate.mishaps.push_back(random_mishap(random, fate, generation, moment));
      if (only_deaths) fate.mishaps.back().type = Mishap::Type::death;
      moment = random.pick({Moment::voting_turn, Moment::message, Moment::leaders_message,
                            Moment::leaders_message, Moment::join});
    }
  }
}

}  // namespace

Fate make_fate(Random& random) {
  Fate fate;
  fate.world = random.one_in(30) ? random.between(10, 24) : random.between(2, 9);
  fate.failures = random.between(1, 3);
  add_mishaps(fate, random);

  fate.limit = Duration(random.pick({300, 2'000, 4'000}));
  fate.host_timeout = Duration(random.pick({200, 2'000, 2'000, 20'000}));
  fate.latency = Duration(random.pick({0, 1, 5, 5, 20, 50, 400, 2'500}));
  fate.repeat_odds = random.pick({0, 3, 20});
  fate.stray_odds = random.pick({0, 4, 50});
  fate.delay_odds = random.pick({0, 0, 2, 8});

  fate.weights = random.magnitude(40);
  fate.shares_memory = random.one_in(8);
  fate.options.algorithm = static_cast<Algorithm>(random.below(names<Algorithm>.size()));
  fate.links.capacity = 64 + random.magnitude(4 * KiB);
  fate.links.short_odds = random.pick({0, 8});
  fate.links.zero_copy_odds = random.pick({0, 1, 3});
  return fate;
}

std::string describe(const Fate& fate) {
  return fmt::format("{} ranks, limit {} ms, host timeout {} ms, latency up to {} ms", fate.world,
                     fate.limit.count(), fate.host_timeout.count(), fate.latency.count());
}

}  // namespace uvcoll::simulator::regroup
