#include "meter.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ctime>
#include <numeric>
#include <stdexcept>
#include <thread>

namespace harness {
namespace {

using namespace uvcoll::benchmark;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int overlap_calls = 5;
constexpr std::chrono::milliseconds idle_wait{500};
constexpr std::chrono::seconds longest_placing{60};

constexpr std::size_t fewest_warmup_calls = 2;
constexpr std::size_t fewest_timed_calls = 7;
constexpr double fewest_late_calls = 15;
constexpr std::size_t most_calls = 20000;
/// How many budgets a slow call may spend on reaching its fewest calls.
constexpr double most_overrun = 8;

double cpu_us() { return 1e6 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// The mean of the middle fifth. The clock may tick in steps of 10 ns, which a single middle sample
/// would turn into steps of a tenth of the fastest calls.
double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t skipped = (samples.size() - 1) * 2 / 5;
  const auto middle = std::span(samples).subspan(skipped, samples.size() - 2 * skipped);
  return std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
}

/// What two readings with nothing between them differ by.
double clock_cost_us() {
  std::vector<double> samples(5000);
  for (double& sample : samples) {
    const auto start = Clock::now();
    sample = microseconds_since(start);
  }
  return median(samples);
}

/// Keeps one rank busy after the others have started, as its own work would.
class LateBarrier final : public Barrier {
 public:
  LateBarrier(Barrier& punctual, double late_us) : punctual_(punctual), late_us_(late_us) {}

  void wait() override { punctual_.wait(); }

  Clock::time_point start() override {
    const auto due = punctual_.start() + Microseconds(late_us_);
    arrival_ = Clock::now();
    while (arrival_ < due) arrival_ = Clock::now();
    return arrival_;
  }

  [[nodiscard]] double arrival_us() const {
    return Microseconds(arrival_.time_since_epoch()).count();
  }

 private:
  Barrier& punctual_;
  double late_us_;
  Clock::time_point arrival_;
};

/// A chain of multiplications, which needs the core and nothing else.
void compute(double steps) {
  std::uint64_t state = 1;
  for (auto left = static_cast<std::uint64_t>(steps); left != 0; --left) {
    state = state * 6364136223846793005U + 1;
    asm volatile("" : "+r"(state));
  }
}

double compute_steps_per_us() {
  constexpr double steps = 1e5;
  std::vector<double> rates(9);
  for (double& rate : rates) {
    const auto start = Clock::now();
    compute(steps);
    rate = steps / microseconds_since(start);
  }
  return std::ranges::max(rates);
}

}  // namespace

Meter::Meter(const Round& round, int rank, bool on_one_core)
    : round_(round),
      barrier_(round.directory / "barrier", rank, round.world, round.oversubscribed),
      clock_cost_us_(clock_cost_us()),
      on_one_core_(on_one_core) {}

Meter::Figure Meter::measure(Workload& work, const TimedCall& call, double late_us) {
  double value = 0;
  do {
    await_placement();
    value = figure(work, call, late_us);
  } while (!is_placed());
  if (barrier_.max(static_cast<double>(work.count_wrong(call.keeps_input).value_or(0))) != 0) {
    throw std::runtime_error(call.name + " gave a wrong result for " +
                             std::to_string(work.bytes(work.world)) + " bytes");
  }
  return {value, hop_ns_};
}

bool Meter::is_placed() {
  if (on_one_core_) return true;
  hop_ns_ = barrier_.hop_ns();
  return round_.least_hop_ns <= hop_ns_ && hop_ns_ <= round_.most_hop_ns;
}

/// A hypervisor may put a virtual core somewhere else whenever it has been idle.
void Meter::await_placement() {
  const auto start = Clock::now();
  while (!is_placed()) {
    if (barrier_.max(microseconds_since(start)) > Microseconds(longest_placing).count()) {
      throw std::runtime_error("a cache line keeps taking " + std::to_string(std::lround(hop_ns_)) +
                               " ns between the cores, which is outside --hop");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

double Meter::figure(Workload& work, const TimedCall& call, double late_us) {
  if (round_.measure == "overlap") return overlap_percent(work, call);
  if (round_.measure == "idle") return idle_percent(work, call);
  if (round_.measure == "late") return after_late_rank_us(work, call, late_us);
  if (round_.measure == "shared_core") return shared_core_percent(work, call, late_us);
  return latency_us(work, call);
}

double Meter::time_us(Workload& work, const TimedCall& call, std::chrono::milliseconds sleep) {
  return time_calls(barrier_, {&work, 1}, {&call, 1}, sleep).total_us - clock_cost_us_;
}

/// The slowest rank's.
double Meter::median_of(const Sampler& sample, double budget_us, std::size_t fewest) {
  std::vector<double> samples;
  samples.reserve(most_calls);
  const auto start = Clock::now();
  while (samples.size() != most_calls) {
    samples.push_back(sample());
    const double allowed = samples.size() < fewest ? budget_us * most_overrun : budget_us;
    if (barrier_.max(microseconds_since(start)) > allowed) break;
  }
  return barrier_.max(median(samples));
}

double Meter::warm_median_of(const Sampler& sample, double late_us) {
  const double budget_us = std::max(round_.budget_us, late_us * fewest_late_calls);
  median_of(sample, budget_us / 4, fewest_warmup_calls);
  return median_of(sample, budget_us, fewest_timed_calls);
}

double Meter::latency_us(Workload& work, const TimedCall& call) {
  return warm_median_of([&] { return time_us(work, call); });
}

/// Post and wait around a sleep, as a share of the call alone.
double Meter::overlap_percent(Workload& work, const TimedCall& call) {
  const double alone = latency_us(work, call);
  std::vector<double> samples(overlap_calls);
  for (double& sample : samples) sample = time_us(work, call, overlap_sleep);
  return 100 * barrier_.max(median(samples)) / alone;
}

/// The share of a core that a rank uses while it waits for a late one.
double Meter::idle_percent(Workload& work, const TimedCall& call) {
  time_us(work, call);
  const bool late = work.rank == work.root;
  double busy_us = 0;
  const auto run = [&] {
    const double start = cpu_us();
    if (late) std::this_thread::sleep_for(idle_wait);
    call.post();
    if (call.wait) call.wait();
    busy_us = cpu_us() - start;
  };
  const double waited_us = time_us(work, {call.name, run, nullptr, call.after});
  return 100 * barrier_.max(late ? 0 : busy_us / waited_us);
}

/// From the last arrival to the last result.
double Meter::after_late_rank_us(Workload& work, const TimedCall& call, double late_us) {
  LateBarrier barrier(barrier_, work.rank == work.root ? late_us : 0);
  const auto sample = [&] {
    const double took_us = time_calls(barrier, {&work, 1}, {&call, 1}).total_us - clock_cost_us_;
    const double last_arrival_us = barrier_.max(barrier.arrival_us());
    return barrier.arrival_us() - last_arrival_us + took_us;
  };
  return warm_median_of([&] { return barrier_.max(sample()); }, late_us);
}

/// A computation's time while the other ranks wait for it in the call, as a share of its time while
/// they sleep. It takes about `late_us`, and all ranks are on one core.
double Meter::shared_core_percent(Workload& work, const TimedCall& call, double late_us) {
  const bool computes = work.rank == work.root;
  const double steps = computes ? late_us * compute_steps_per_us() : 0;
  const auto computation_us = [&](bool alone) {
    work.rewrite_input();
    const auto start = barrier_.start();
    double took_us = 0;
    if (computes) {
      sched_yield();  // Or a short computation could end before the others had begun to wait.
      compute(steps);
      took_us = microseconds_since(start);
    } else if (alone) {
      std::this_thread::sleep_for(Microseconds(1.25 * late_us));
    }
    call.post();
    if (call.wait) call.wait();
    barrier_.wait();
    if (call.after) call.after();
    return took_us;
  };
  // In turns, since a core's speed drifts.
  const auto sample = [&] {
    const double alone_us = computation_us(true);
    const double beside_us = computation_us(false);
    return computes ? 100 * beside_us / alone_us : 0;
  };
  return warm_median_of(sample, late_us);
}

}  // namespace harness
