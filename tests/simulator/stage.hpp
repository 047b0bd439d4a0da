#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

/// What all parts of a simulation share: the dice, the clock, and whose turn it may be.
struct Stage {
  /// What links know of a rank.
  struct Seat {
    std::uint64_t nap = 0;  // Counts its sleeps, so that only the waits of this one can wake it.
    bool roused = true;
    bool listed = false;
    std::size_t bytes_left = SIZE_MAX;  // Until it crashes or stops.
    bool struck = false;
  };

  Stage(const Scenario& given, std::uint64_t seed)
      : scenario(given), random(seed), seats(given.programs.size()) {}

  /// Notes the first thing that went wrong. An exception would be caught by the engine.
  void complain(std::string text) {
    if (complaint.empty()) complaint = std::move(text);
  }

  void give_turn(int rank) {
    if (!std::exchange(at(seats, rank).listed, true)) agenda.push_back(rank);
  }

  void rouse(int rank, std::uint64_t nap) {
    if (at(seats, rank).nap != nap) return;
    at(seats, rank).roused = true;
    give_turn(rank);
  }

  const Scenario& scenario;
  Random random;
  Duration now{};
  std::uint64_t progress = 0;  // Grows as bytes move and calls come and go, but not with notices.
  std::vector<Seat> seats;
  std::vector<int> agenda;
  std::string complaint;
};

}  // namespace uvcoll::simulator
