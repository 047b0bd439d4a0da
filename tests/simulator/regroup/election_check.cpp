#include "simulator/regroup/election_check.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace uvcoll::simulator::regroup {

namespace {

using enum Vote::Outcome;

bool knows_group(const Voter& voter) {
  return voter.outcome() == member || voter.outcome() == left_out;
}

Origins group_of(const Roster& roster, const Voter& voter) {
  Origins group;
  for (const Survivor& one : voter.state().members) group |= only(at(roster.origins, one.rank));
  return group;
}

/// Those that cannot reach another voter, or that one cannot reach, as they have said themselves.
Origins out_of_reach(const Election& election) {
  Origins named;
  for (const Voter& voter : election.voters) {
    if (voter.period().begin == never) continue;
    for (const int rank : voter.state().out_of_reach) {
      named |= only(voter.origin()) | only(at(election.roster.origins, rank));
    }
  }
  return named;
}

std::string find_unfit_member(const Election& election, const Voter& voter) {
  const Roster& roster = election.roster;
  const Origins group = group_of(roster, voter);
  for (const Survivor& survivor : voter.state().members) {
    const Voter& chosen = at(election.voters, survivor.rank);
    if (chosen.period().begin == never) return "a member that has not called regroup";
    if (survivor.port != port_of(chosen.origin(), roster.generation + 1)) return "a wrong port";
    for (const int rank : chosen.state().out_of_reach) {
      if (holds(group, at(roster.origins, rank))) return "members that cannot reach each other";
    }
  }
  return {};
}

/// From the first call of `regroup` to the last outcome.
Period period_of(const Election& election) {
  Period whole{never, {}};
  for (const Voter& voter : election.voters) {
    whole.begin = std::min(whole.begin, voter.period().begin);
    if (voter.period().end != never) whole.end = std::max(whole.end, voter.period().end);
  }
  return whole;
}

/// Ranks that came in time, stayed alive, were awake from the limit on, and could all reach each
/// other.
Origins steady_ranks(const World& world, const Election& election, Period period) {
  Origins steady;
  for (const Voter& voter : election.voters) {
    const Period own = voter.period();
    if (own.begin <= period.begin + world.fate.limit && own.end != never &&
        voter.closed_at() >= own.end) {
      steady |= only(voter.origin());
    }
  }
  for (const Stop& stop : world.stops) {
    if (stop.period.overlaps({period.begin + world.fate.limit, period.end}))
      steady &= ~only(stop.origin);
  }
  for (const Cut& cut : world.cuts) {
    const Origins from = cut.from & election.roster.all;
    const Origins to = cut.to & election.roster.all;
    if (!cut.period.overlaps(period) || from.none() || to.none()) continue;
    if ((from | to) != election.roster.all) {
      steady &= ~(from | to);  // A leader at one end may leave out the other.
    } else {
      steady &= (steady & from).count() > (steady & to).count() ? from : to;
    }
  }
  return steady & ~out_of_reach(election);
}

/// When the last voter came or died, if nothing worse than deaths has happened. Otherwise `never`.
Duration last_call_or_death(const World& world, const Election& election, Period period) {
  const auto overlaps = [period](const auto& fault) { return fault.period.overlaps(period); };
  if (std::ranges::any_of(world.stops, overlaps) || std::ranges::any_of(world.cuts, overlaps)) {
    return never;
  }
  Duration last{};
  for (const Voter& voter : election.voters) {
    const bool has_outcome = voter.period().end != never;
    last = std::max(last, has_outcome ? voter.period().begin : voter.closed_at());
  }
  return last;
}

}  // namespace

void check_safety(World& world, const Election& election, const Voter& voter) {
  if (!knows_group(voter)) return;
  const Roster& roster = election.roster;
  const Origins group = group_of(roster, voter);
  const auto report = [&](const std::string& text) {
    world.report(roster, fmt::format("{} of the voters {} has the group {}, {}", voter.origin(),
                                     describe(roster.all), describe(group), text));
  };

  for (const Voter& other : election.voters) {
    if (knows_group(other) && other.state().members != voter.state().members) {
      report(fmt::format("but {} has {}", other.origin(), describe(group_of(roster, other))));
    }
  }
  if (!roster.is_majority(voter.influences().voters)) {
    report("on the word of no more than " + describe(voter.influences().voters));
  }
  if (const std::string unfit = find_unfit_member(election, voter); !unfit.empty()) {
    report("with " + unfit);
  }
  if (!roster.is_majority(group | out_of_reach(election))) report("which is no majority");
  if (holds(group, voter.origin()) != (voter.outcome() == member)) report("and the wrong outcome");
}

void check_liveness(World& world, const Election& election) {
  const Period period = period_of(election);
  const Origins steady = steady_ranks(world, election, period);
  if (!world.fate.is_timely() || !election.roster.is_majority(steady)) return;

  // Time for a rank to take the lead, and for a few rounds of messages.
  const Duration soon = last_call_or_death(world, election, period) + Duration(500) +
                        (12 * (world.fate.latency + longest_tick));
  for (const Voter& voter : election.voters) {
    // No vote can tell a false report from a true one, once it has spread from across a cut.
    const bool is_slandered = std::ranges::any_of(election.voters, [&](const Voter& other) {
      return holds(steady, other.origin()) && holds(other.influences().slandered, voter.origin());
    });
    if (!holds(steady, voter.origin()) || is_slandered) continue;
    world.see(Sight::group_was_due);
    if (soon < period.begin + world.fate.limit) world.see(Sight::group_was_due_at_once);
    if (voter.outcome() != member) {
      world.report(election.roster, fmt::format("{} got no group, though {} were a steady majority",
                                                voter.origin(), describe(steady)));
    } else if (voter.period().end > soon) {
      world.report(
          election.roster,
          fmt::format("{} had to wait, though the only faults were deaths", voter.origin()));
    }
  }
}

}  // namespace uvcoll::simulator::regroup
