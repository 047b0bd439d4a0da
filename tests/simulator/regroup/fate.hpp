#pragma once

// What a seed stands for: a job, its network, and all that goes wrong in its life.

#include <cstdint>
#include <string>
#include <vector>

#include "simulator/scenario.hpp"

namespace uvcoll::simulator::regroup {

inline constexpr Duration never = std::chrono::hours(1000);
/// A host looks at its vote at least this often.
inline constexpr Duration longest_tick{20};

struct Mishap {
  enum class Type : std::uint8_t { death, stop, partition, halves, one_way_partition, cut_pair };
  /// Things that ranks do again and again.
  enum class Moment : std::uint8_t { training_turn, voting_turn, message, leaders_message, join };
  enum class Victim : std::uint8_t { whoever_acts, rank_0, anyone };

  Type type = Type::death;
  int generation = 0;
  Moment moment = Moment::training_turn;
  int count = 1;  // It strikes when that moment has come so often in its generation.
  Victim victim = Victim::anyone;
  Duration length = never;
  bool refuses = false;  // A firewall, which makes live ranks look dead at once.
};

struct Fate {
  /// Whether messages take well under the time that a vote allows for an answer.
  [[nodiscard]] bool is_timely() const { return latency <= Duration(50); }

  int world = 1;
  int failures = 0;  // So many generations train until they fail. Later ones take a few steps.
  std::vector<Mishap> mishaps;

  Duration limit{};
  Duration host_timeout{};
  Duration latency{};  // Of the slowest messages of a vote.
  int repeat_odds = 0;
  int stray_odds = 0;  // Of a message from another generation, in each turn of a voter.
  int delay_odds = 0;  // Of a rank being slow to call `regroup`, or never calling it.

  std::size_t weights = 1;
  bool shares_memory = false;
  Options options;
  Conditions links;
};

Fate make_fate(Random& random);
std::string describe(const Fate& fate);

}  // namespace uvcoll::simulator::regroup
