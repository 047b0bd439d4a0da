#pragma once

#include <vector>

#include "launch/job_sockets.hpp"
#include "launch/process.hpp"

namespace uvcoll::detail {

/// A rank, as it is handed to its supervisor.
struct RankProcess {
  Process process;
  Descriptor control{};       // If it was started with its setup.
  SharedDescriptor report{};  // A pipe on which it may report its result; or null.
};

/// `world`, unless that is out of range or too large for `ulimit -n`, which is a `UsageError`.
int checked_world(int world, bool survives);

/// Starts the ranks of a job one by one, each with its setup.
class RankStarter {
 public:
  RankStarter(int world, bool survives) : world_(checked_world(world, survives)), sockets_(world) {}

  [[nodiscard]] bool complete() const noexcept { return std::ssize(ranks_) == world_; }

  /// What the next rank needs. Follow it with `add`.
  RankSetup next_setup();
  void add(Process process, Descriptor report);

  std::vector<RankProcess> take() { return std::move(ranks_); }

 private:
  int world_;
  JobSockets sockets_;
  Descriptor next_control_;
  std::vector<RankProcess> ranks_;
};

}  // namespace uvcoll::detail
