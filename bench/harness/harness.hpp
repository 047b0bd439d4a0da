#pragma once

// What every contender runs. A contender only says how it makes each call; the data, pinning,
// warm-up, lining up, timing and checking are the same for all.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "trial.hpp"

namespace harness {

enum class Measure : std::uint8_t {
  latency,  ///< Microseconds for a call.
  overlap,  ///< Post and get around a sleep, as a percentage of the call alone.
  idle,     ///< The percentage of a core that a rank uses while it waits for a late one.
};

/// One round, as bench/compare asks for it.
struct Job {
  /// A new directory that the ranks share.
  std::filesystem::path directory;
  int world = 0;
  /// Whether ranks outnumber cores.
  bool crowded = false;
  Measure measure = Measure::latency;
  /// Roughly how long to spend on each figure.
  std::chrono::milliseconds budget{};
  bool blocking_calls = true;
  bool nonblocking_calls = true;
  std::vector<std::string> collectives;
  std::vector<std::size_t> sizes;
};

/// What a non-blocking call runs between posting and waiting.
class Gap {
 public:
  Gap() = default;
  explicit Gap(std::chrono::milliseconds sleep) : sleep_(sleep) {}

  void operator()() {
    if (sleep_.count() != 0) pass();
  }

  [[nodiscard]] double slept_us() const { return slept_us_; }

 private:
  void pass();

  std::chrono::milliseconds sleep_{};
  double slept_us_ = 0;
};

/// One way to make a trial's call.
struct Call {
  std::string name;
  bool blocking = true;
  std::function<void(Gap&)> run;
  /// Untimed, after each run.
  std::function<void()> tidy = nullptr;
};

/// A contender's calls for a trial; none if it lacks that collective.
using Offer = std::function<std::vector<Call>(Trial&)>;

/// Runs on every rank, once the contender is set up. Rank 0 prints a line of JSON for each figure.
void run_rank(const Job& job, int rank, const Offer& offer);

/// Reads the job from the arguments, runs `contend`, and turns an exception into an exit status.
int run_main(int argc, char** argv, const std::function<void(const Job&)>& contend) noexcept;

}  // namespace harness
