#include "simulator/scenario.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "collectives/names.hpp"
#include "collectives/selection.hpp"
#include "simulator/program_writer.hpp"

namespace uvcoll::simulator {

namespace {

int random_world(Random& random) {
  if (random.one_in(4000)) return random.pick({256, random.between(65, 256)});
  if (random.one_in(100)) return random.between(13, random.pick({20, 20, 33, 64}));
  return random.one_in(10) ? random.between(1, 12) : random.between(2, 5);
}

Options random_options(Random& random) {
  Options options;
  options.mode = random.pick({Mode::concurrent, Mode::concurrent, Mode::even_odd,  //
                              Mode::concurrent, Mode::send_first});
  if (!random.one_in(4)) {
    options.algorithm = static_cast<Algorithm>(random.below(names<Algorithm>.size()));
  }
  options.transport = static_cast<Transport>(random.below(names<Transport>.size()));
  options.op_timeout = {};  // Every fault but a stop or a circular wait must show without one.
  options.stall_warning = Duration(random.pick({0, 100, 60'000}));
  return options;
}

Conditions random_conditions(Random& random, int world, std::size_t most_bytes) {
  Conditions conditions;
  // Enough that a run takes hundreds of turns, and not millions.
  const std::size_t least = (most_bytes / 64) + (world > 12 ? 32 : 0);
  conditions.capacity = least + random.magnitude(std::max(4 * KiB, 2 * most_bytes));
  conditions.short_odds = random.pick({0, 2, 8});
  conditions.zero_copy_odds = random.pick({0, 1, 3});
  conditions.haste_odds = random.pick({0, 0, 8, 64}) * world * world;
  conditions.switch_odds = random.pick({1, 1, 4, 64});
  conditions.latency = Duration(random.pick({0, 0, 0, 0, 30, 150}));
  while (random.one_in(5)) {
    conditions.pauses.push_back({random.below(world), static_cast<int>(random.magnitude(128)),
                                 Duration(random.magnitude(1500))});
  }
  return conditions;
}

/// Slow ranks, whose answers to a query date from different moments and may suggest a cycle.
Scenario near_deadlock(Random& random) {
  Scenario scenario;
  scenario.world = 4;
  scenario.options = random_options(random);
  scenario.options.mode = Mode::send_first;
  scenario.conditions.capacity = 1 * KiB;
  scenario.conditions.haste_odds = random.between(8, 32);
  scenario.conditions.latency = Duration(random.pick({150, 240}));
  ProgramWriter(scenario, random, 0).write_near_deadlock();
  return scenario;
}

/// Messages from several ranks, against a server's receives from any and its cancelling.
Scenario race(Random& random) {
  Scenario scenario;
  scenario.has_later_calls = scenario.is_race = true;
  scenario.world = random.one_in(50) ? random.between(17, 24) : random.between(2, 6);
  scenario.options = random_options(random);
  scenario.options.mode = Mode::concurrent;
  const std::size_t most_bytes = random.one_in(12) ? 150 * KiB : 0;
  scenario.conditions = random_conditions(random, scenario.world, most_bytes);
  ProgramWriter(scenario, random, most_bytes).write_race();
  inject_fault(scenario, random);
  return scenario;
}

/// One host, or several whose ranks are mostly consecutive.
std::vector<int> random_hosts(Random& random, int world) {
  const int change_odds = random.pick({0, 0, 2, 4});
  std::vector<int> hosts{0};
  while (std::ssize(hosts) != world) {
    hosts.push_back(random.one_in(change_odds) ? random.below(world) : hosts.back());
  }
  return hosts;
}

}  // namespace

Scenario make_scenario(std::uint64_t seed, Repertoire repertoire) {
  Random random = Random(0).fork(seed);
  if (random.one_in(100)) return near_deadlock(random);
  if (repertoire == Repertoire::all && random.one_in(6)) return race(random);
  Scenario scenario;
  scenario.has_later_calls = repertoire == Repertoire::all;
  scenario.long_run = random.one_in(100);
  scenario.world = scenario.long_run ? random.between(2, 4) : random_world(random);
  scenario.options = random_options(random);

  std::size_t most_bytes = 0;
  if (!scenario.long_run && scenario.world <= 20 && random.one_in(scenario.world > 12 ? 4 : 16)) {
    most_bytes = (random.one_in(4) ? 1500 * KiB : 100 * KiB) >> random.below(4U);
    if (scenario.world > 5) most_bytes /= 8;
  }
  scenario.conditions = random_conditions(random, scenario.world, most_bytes);

  ProgramWriter writer(scenario, random, most_bytes);
  if (scenario.long_run) {
    scenario.conditions.capacity = 1 * MiB;
    scenario.conditions.zero_copy_odds = 0;
    scenario.conditions.pauses.push_back({random.below(scenario.world), 1, Duration(500)});
    writer.write_long_run();
  } else {
    writer.write_mixed(random.between(1, scenario.world > 12 || most_bytes != 0 ? 4 : 8));
  }
  if (scenario.world > 1) inject_fault(scenario, random);
  scenario.conditions.shared_link_window = (most_bytes / 16) + random.magnitude(1 * MiB);
  if (repertoire != Repertoire::links && scenario.options.mode == Mode::concurrent &&
      !random.one_in(4)) {
    scenario.hosts = random_hosts(random, scenario.world);
    if (random.one_in(2)) scenario.options.algorithm = Algorithm::automatic;
  }
  if (scenario.has_later_calls && keeps_pairwise_order(scenario.options.algorithm) &&
      random.one_in(2)) {
    scenario.options.order = Order::pairwise;
  }
  return scenario;
}

Options Scenario::options_of(int rank) const {
  Options own = options;
  if (fault.type == Fault::Type::other_options && rank == fault.culprit) {
    if (options.order == Order::pairwise) {
      own.order = Order::ring;
    } else {
      own.algorithm = options.algorithm == Algorithm::tree ? Algorithm::ring : Algorithm::tree;
    }
  }
  return own;
}

std::string describe(const Step& step) {
  return fmt::format("{}({} {}, {}, root {}, receiver {}, tag {}{}{}) in group {}",
                     name_of(step.kind), step.count, detail::describe(step.element),
                     name_of(step.op), step.root, step.receiver, step.tag,
                     step.owning ? ", owning" : "", step.layout != 0 ? ", uneven" : "", step.group);
}

std::string describe(const Scenario& scenario) {
  static constexpr auto faults =
      name_list("none", "crash", "stop", "early close", "early exit", "other call", "other options",
                "unfit receive", "unmatched message", "circular wait");
  const Fault& fault = scenario.fault;
  return fmt::format(
      "{} ranks on hosts [{}], {} groups, {} steps, mode {}, algorithm {}, order {}, stall warning "
      "{} ms, "
      "links of up to "
      "{} "
      "bytes, latency {} ms; fault: {}, rank {}",
      scenario.world, fmt::join(scenario.hosts, " "), scenario.groups.size(), scenario.steps.size(),
      name_of(scenario.options.mode), name_of(scenario.options.algorithm),
      name_of(scenario.options.order), scenario.options.stall_warning.count(),
      scenario.conditions.capacity, scenario.conditions.latency.count(),
      faults[static_cast<std::size_t>(fault.type)], fault.culprit);
}

}  // namespace uvcoll::simulator
