#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace uvcoll::detail {

struct RunSettings {
  std::vector<std::string> command;
  int ranks = 1;
  std::chrono::milliseconds timeout{};  // For the whole job, restarts included; zero for none.
  bool tag_output = false;
  int max_restarts = 0;
  /// If given, each restart has one rank fewer, down to this. No job survives with fewer.
  std::optional<int> min_ranks;
  bool survive = false;
  int replacements = 0;  // In each attempt.
  std::optional<std::chrono::milliseconds> grace;
  std::set<int> forwarded{SIGUSR2};
};

bool ends_job(int signal);

/// Runs a job of fresh processes to its end, and returns the status to exit with. It takes over
/// this process's signals and children, so it is for a command's `main` only.
int run_job(const RunSettings& settings);

}  // namespace uvcoll::detail
