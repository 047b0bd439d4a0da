#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

/// What all parts of a simulation share: the dice, the clock, and whose turn it may be.
struct SimulationState {
  /// What links know of a rank.
  struct RankStatus {
    std::uint64_t sleeps = 0;  // Counts its sleeps, so that only the waits of this one can wake it.
    bool awake = true;
    bool listed = false;
    std::size_t bytes_left = SIZE_MAX;  // Until it crashes or stops.
    bool has_faulted = false;
    bool has_ended_program = false;
  };

  SimulationState(const Scenario& given, std::uint64_t seed)
      : scenario(given), random(seed), ranks(given.programs.size()) {}

  /// Notes the first thing that went wrong. An exception would be caught by the engine.
  void report(std::string text) {
    if (first_problem.empty()) first_problem = std::move(text);
  }

  void give_turn(int rank) {
    if (!std::exchange(at(ranks, rank).listed, true)) runnable.push_back(rank);
  }

  void wake(int rank, std::uint64_t sleeps) {
    if (at(ranks, rank).sleeps != sleeps) return;
    at(ranks, rank).awake = true;
    give_turn(rank);
  }

  const Scenario& scenario;
  Random random;
  Duration now{};
  std::uint64_t progress = 0;  // Grows as bytes move and calls come and go, but not with notices.
  std::vector<RankStatus> ranks;
  std::vector<int> runnable;
  std::string first_problem;
};

}  // namespace uvcoll::simulator
