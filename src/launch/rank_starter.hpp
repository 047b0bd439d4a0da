#pragma once

#include <vector>

#include "launch/process.hpp"
#include "transport/control/channel.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// A rank, as its supervisor holds it.
struct RankProcess {
  Process process;
  Channel control;
  SharedDescriptor report;  // A pipe on which it may report its result; or null.
};

/// Starts a job's ranks one by one. They all listen from the outset, so they may reach each other
/// in any order and need no rendezvous.
class RankStarter {
 public:
  /// Throws a `UsageError` if the world is out of range, or too large for `ulimit -n`.
  explicit RankStarter(int world);

  [[nodiscard]] bool complete() const noexcept { return ranks_.size() == listeners_.size(); }

  /// What the next rank needs. Follow it with `add`.
  RankSetup next_setup();
  void add(Process process, Descriptor report = {});

  /// For a forked rank: closes all that belongs to the supervisor and the other ranks.
  void disown() noexcept;

  std::vector<RankProcess> take() { return std::move(ranks_); }

 private:
  JobId job_ = new_job_id();
  Secret secret_ = Secret::random();
  std::vector<Descriptor> listeners_;
  Descriptor next_control_;
  std::vector<RankProcess> ranks_;
};

}  // namespace uvcoll::detail
