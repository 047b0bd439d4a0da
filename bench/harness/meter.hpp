#pragma once

#include <cstddef>
#include <functional>

#include "harness.hpp"
#include "shared_barrier.hpp"

namespace harness {

/// Takes the round's measure of a call. All ranks use it together, and get the same figure.
class Meter {
 public:
  struct Figure {
    double value;
    double hop_ns;  // Zero on one core.
  };

  Meter(const Round& round, int rank, bool on_one_core);

  /// Throws if any rank's last result is wrong. `late_us` is for the measures with a late rank.
  Figure measure(Workload& work, const TimedCall& call, double late_us);

 private:
  using Sampler = std::function<double()>;

  bool is_placed();
  void await_placement();
  double figure(Workload& work, const TimedCall& call, double late_us);
  double time_us(Workload& work, const TimedCall& call, std::chrono::milliseconds sleep = {});
  double median_of(const Sampler& sample, double budget_us, std::size_t fewest);
  double warm_median_of(const Sampler& sample, double late_us = 0);

  double latency_us(Workload& work, const TimedCall& call);
  double overlap_percent(Workload& work, const TimedCall& call);
  double idle_percent(Workload& work, const TimedCall& call);
  double after_late_rank_us(Workload& work, const TimedCall& call, double late_us);
  double shared_core_percent(Workload& work, const TimedCall& call, double late_us);

  const Round& round_;
  SharedBarrier barrier_;
  double clock_cost_us_;
  bool on_one_core_;
  double hop_ns_ = 0;
};

}  // namespace harness
