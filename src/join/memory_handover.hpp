#pragma once

#include <vector>

#include "join/joining_rank.hpp"

namespace uvcoll::detail {

/// How the ranks of a host come by their shared memory: the lowest makes it, and once all have
/// joined, sends it to the others.
class MemoryHandover {
 public:
  /// Before the last round of joining. `ranks` are this host's.
  MemoryHandover(JoiningRank& self, JobId job, std::vector<int> ranks);

  /// Whether this rank has made it, which the others must learn in that round.
  [[nodiscard]] bool has_memory() const noexcept { return file_ != nullptr; }

  /// After that round, if the lowest rank `has_memory`.
  SharedDescriptor finish();

 private:
  void send_to(int rank) const;
  [[nodiscard]] SharedDescriptor receive() const;
  void check_time(int awaited) const;

  JoiningRank& self_;
  JobId job_;
  std::vector<int> ranks_;
  SharedDescriptor file_;
  SharedDescriptor listener_;
};

}  // namespace uvcoll::detail
