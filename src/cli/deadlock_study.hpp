#pragma once

// Runs one all-reduce in each mode over the same ring, pipes and plain writes.

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <uvcoll/options.hpp>
#include <vector>

namespace uvcoll::cli {

inline constexpr std::array studied_modes{Mode::concurrent, Mode::even_odd, Mode::send_first};

struct Attempt {
  /// The slowest rank's median, or nothing if the ranks deadlocked.
  std::optional<double> time_us;
  /// The `DeadlockError`'s message, if they did.
  std::string cycle;
};

struct ModesRow {
  std::size_t chunk_bytes = 0;
  /// In the order of `studied_modes`.
  std::array<Attempt, studied_modes.size()> attempts;
};

struct Stall {
  std::size_t chunk_bytes = 0;
  std::string cycle;
};

struct DeadlockStudy {
  int world = 0;
  /// Each pipe's real capacity.
  std::size_t pipe_bytes = 0;
  std::vector<ModesRow> rows;
  /// The smallest chunk with which `send_first` deadlocked.
  std::optional<Stall> first_stall;

  [[nodiscard]] std::size_t array_bytes(std::size_t chunk_bytes) const {
    return chunk_bytes * static_cast<std::size_t>(world);
  }
};

/// Checks that the study can run, and finds what capacity a pipe gets when asked for `pipe_bytes`.
DeadlockStudy plan_study(int world, std::size_t pipe_bytes);

/// Fills in the rows, reporting each as it finishes, and then the first stall.
void run_study(DeadlockStudy& study, const std::function<void(const ModesRow&)>& on_row);

}  // namespace uvcoll::cli
