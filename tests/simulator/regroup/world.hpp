#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "simulator/regroup/fate.hpp"
#include "simulator/regroup/life.hpp"

namespace uvcoll::simulator::regroup {

/// A process is known by its origin, which is its rank in the first generation.
using Origins = std::bitset<32>;

inline Origins only(int origin) { return Origins().set(static_cast<std::size_t>(origin)); }
inline bool holds(Origins set, int origin) { return (set & only(origin)).any(); }
std::string describe(Origins set);

/// The members of one generation.
struct Roster {
  Roster(int number, std::vector<int> members);

  [[nodiscard]] int size() const { return static_cast<int>(origins.size()); }
  [[nodiscard]] bool is_majority(Origins some) const {
    return 2 * (some & all).count() > all.count();
  }

  int generation;
  std::vector<int> origins;  // By rank.
  Origins all;
};

struct Period {
  [[nodiscard]] bool overlaps(Period other) const {
    return begin <= other.end && other.begin <= end;
  }

  Duration begin;
  Duration end;
};

struct Cut {
  [[nodiscard]] bool blocks(int sender, int receiver) const {
    return (holds(from, sender) && holds(to, receiver)) ||
           (both_ways && holds(to, sender) && holds(from, receiver));
  }

  Origins from;
  Origins to;
  bool both_ways;
  bool refuses;
  Period period;
};

struct Stop {
  int origin;
  Period period;
};

/// What all parts of a life share: the dice, the clock, and what has befallen whom.
class World {
 public:
  explicit World(std::uint64_t seed);

  /// Lets the mishaps strike that were waiting for this.
  void note(Mishap::Moment moment, const Roster& roster, int actor);
  /// Whether the mishap that fails this generation's job has struck.
  [[nodiscard]] bool has_struck(int generation) const;
  void end(int origin);

  [[nodiscard]] bool has_ended(int origin) const { return at(ended_at, origin) != never; }
  /// Not in the future, unless it has ended or is stopped.
  [[nodiscard]] Duration runs_from(int origin) const { return at(runs_from_, origin); }
  [[nodiscard]] bool runs(int origin) const { return runs_from(origin) <= now; }
  /// What keeps one's messages from the other just now, if anything.
  [[nodiscard]] const Cut* cut_between(int sender, int receiver) const;
  [[nodiscard]] bool are_apart(int one, int other) const {
    return cut_between(one, other) != nullptr || cut_between(other, one) != nullptr;
  }

  Duration up_to(Duration most) { return Duration(random.below(most.count() + 1)); }
  void see(Sight sight) { sights.set(static_cast<std::size_t>(sight)); }
  /// Adds to the story that is told if something goes wrong.
  void tell(const std::string& event);
  /// Notes the first thing that went wrong.
  void report(const Roster& roster, const std::string& complaint);

  Random random;
  Fate fate;
  Duration now{};
  std::vector<Duration> next_turn;  // By origin.
  std::vector<Duration> ended_at;
  Origins killed;
  std::vector<Cut> cuts;
  std::vector<Stop> stops;

  Sights sights;
  std::string story;
  std::string first_problem;

 private:
  void strike(const Mishap& mishap, const Roster& roster, int victim);
  void kill(const Mishap& mishap, const Roster& roster, int victim);
  void cut(const Mishap& mishap, const Roster& roster, int victim);

  std::vector<Duration> runs_from_;
};

}  // namespace uvcoll::simulator::regroup
