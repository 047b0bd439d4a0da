#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "simulator/regroup/training.hpp"
#include "simulator/regroup/voter.hpp"

namespace uvcoll::simulator::regroup {

/// A job, and the vote that follows if it fails.
struct Generation {
  Generation(World& world, Roster members, std::vector<Packet>& sent)
      : roster(std::move(members)), job(world, roster), election(world, roster, sent) {}

  Roster roster;
  Job job;
  std::deque<Trainer> trainers;  // They outlive their ranks, as what those have written does.
  Election election;
  Origins joined;
  Origins finished;
};

/// All generations so far. Ranks that were left behind may still be busy in the earlier ones.
struct History {
  std::deque<Generation> generations;
  std::vector<Packet> sent;
};

/// One process, which joins, trains, votes and joins again until it has finished or is lost.
class Process {
 public:
  Process(World& world, History& history, int origin);

  /// Returns when it wants its next turn.
  Duration take_turn();

 private:
  enum class Phase : std::uint8_t { joining, training, recovering, voting };

  void enter(Generation& generation);
  void join();
  void train();
  void recover();
  void call_regroup();
  void act_on_outcome();
  void go_on();
  /// Whether a member is lost, stopped or out of this one's reach.
  [[nodiscard]] bool misses_member() const;

  World& world_;
  History& history_;
  int origin_;
  Model model_;

  Generation* generation_ = nullptr;
  int rank_ = 0;
  Phase phase_ = Phase::joining;
  Duration phase_ends_{};  // At the latest, for a join.
  Trainer* trainer_ = nullptr;
  std::vector<int> out_of_reach_;
  Voter* voter_ = nullptr;  // Of its latest vote.
  Duration answers_until_ = never;
};

}  // namespace uvcoll::simulator::regroup
