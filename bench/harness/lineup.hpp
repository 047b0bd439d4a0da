#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace harness {

/// Lines ranks up and pools their figures through a shared file, so that no contender's own barrier
/// or reduction has a part in its measurement.
class Lineup {
 public:
  /// `file` must be new for each job.
  Lineup(const std::filesystem::path& file, int rank, int world);
  Lineup(const Lineup&) = delete;
  Lineup& operator=(const Lineup&) = delete;
  ~Lineup();

  /// Waits for every rank, and returns the largest of their values.
  double max(double value);

  void wait_for_all() { max(0); }

 private:
  struct alignas(128) Slot {
    std::atomic<std::uint64_t> round;
    // A rank can be one round ahead of a reader, so rounds alternate between two values.
    std::array<double, 2> values;
  };

  std::span<Slot> slots_;
  std::size_t rank_;
  std::uint64_t round_ = 0;
};

}  // namespace harness
