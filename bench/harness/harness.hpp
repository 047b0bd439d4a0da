#pragma once

// What every contender runs. A contender only says how it makes each call; the data, pinning,
// warm-up, timing and checking are the same for all.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory_resource>
#include <string>
#include <vector>

#include "cli/benchmark/timer.hpp"

namespace harness {

using uvcoll::benchmark::Collective;
using uvcoll::benchmark::TimedCall;
using uvcoll::benchmark::Workload;

/// One round, as bench/compare asks for it.
struct Round {
  /// A new directory that the ranks share.
  std::filesystem::path directory;
  int world = 0;
  /// Whether ranks outnumber cores.
  bool oversubscribed = false;
  /// "latency", "overlap", "idle", "late" or "shared_core".
  std::string measure;
  /// Roughly how long to spend on each figure.
  double budget_us = 0;
  bool blocking_calls = true;
  bool nonblocking_calls = true;
  /// Whether the buffers are to be in memory that the other ranks can reach.
  bool shared_memory = false;
  std::vector<Collective> collectives;
  std::vector<std::size_t> sizes;
  /// How long one rank works before it joins a call; just 0 for the measures that have no such
  /// rank.
  std::vector<int> latenesses_us;
  /// Figures count only while a cache line takes this long between two cores.
  double least_hop_ns = 0;
  double most_hop_ns = 0;
};

/// A contender's calls for a float32 sum; none if it lacks that collective.
using CallsFor = std::function<std::vector<TimedCall>(Workload&)>;

/// Runs on every rank, once the contender is set up. Rank 0 prints a line of JSON for each figure.
/// A contender that has no `shared_memory` prints none in a round that asks for it.
void run_rank(const Round& round, int rank, const CallsFor& calls_for,
              std::pmr::memory_resource* shared_memory = nullptr);

/// Reads the round from the arguments, calls `run`, and turns an exception into an exit status.
int run_main(int argc, char** argv, const std::function<void(const Round&)>& run) noexcept;

}  // namespace harness
