#pragma once

// Ranks are numbered by their origins here.

#include <optional>
#include <string>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "engine/failure.hpp"
#include "launch/process.hpp"

namespace uvcoll::detail {

/// What became of one rank.
struct RankOutcome {
  Exit exit;
  Encoded report;
  std::optional<std::string> fault;  // "exited with status 3"; nothing if it ended well.
  bool stopped_by_us = false;
  bool was_lost = false;  // The job has gone on without it.
};

struct LostRank {
  /// "lost rank 2, which exited with status 3, and replaced it".
  [[nodiscard]] std::string describe() const {
    return "lost rank " + std::to_string(rank) + ", which " + fate +
           (replaced ? ", and replaced it" : "");
  }

  int rank;
  std::string fate;
  bool replaced = false;
};

/// What became of a job. At most one of the first three is set.
struct JobOutcome {
  /// The user's wish to stop outranks any other reason.
  void set_interrupt(int signal) {
    cause.reset();
    timeout.reset();
    interrupt = interrupt.value_or(signal);
  }

  std::optional<Failure> cause;
  std::optional<std::string> timeout;  // With the table of ranks.
  std::optional<int> interrupt;        // A signal.
  std::vector<RankOutcome> ranks;
  std::vector<LostRank> losses;
};

}  // namespace uvcoll::detail
