#include "harness.hpp"

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "cores.hpp"
#include "lineup.hpp"

namespace harness {
namespace {

using namespace std::chrono_literals;

constexpr auto overlap_sleep = 50ms;
constexpr int overlap_calls = 5;
constexpr auto idle_wait = 500ms;

/// Long enough for every rank to leave the line-up before the agreed start.
constexpr double start_delay_us = 2;

constexpr std::size_t fewest_warmup_calls = 2;
constexpr std::size_t fewest_timed_calls = 7;
constexpr std::size_t most_calls = 20000;
/// How many budgets a slow call may spend on reaching its fewest calls.
constexpr double most_overrun = 8;

double read_us(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
}

double now_us() { return read_us(CLOCK_MONOTONIC); }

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
    const double start = now_us();
    sample = now_us() - start;
  }
  return median(samples);
}

class Timer {
 public:
  Timer(const Job& job, int rank) : job_(job), lineup_(job.directory / "lineup", rank, job.world) {}

  /// The slowest rank's figure. Throws if any rank's last result is wrong.
  double measure(Trial& trial, const Call& call) {
    double value = 0;
    switch (job_.measure) {
      case Measure::latency: value = latency_us(trial, call); break;
      case Measure::overlap: value = overlap_percent(trial, call); break;
      case Measure::idle: value = idle_percent(trial, call); break;
    }
    if (lineup_.max(static_cast<double>(trial.count_wrong())) != 0) {
      throw std::runtime_error(call.name + " gave a wrong result for " +
                               std::to_string(trial.bytes) + " bytes");
    }
    return value;
  }

 private:
  /// Lets all ranks go at one instant, and returns when this rank's time starts.
  double start_together() {
    const double last_arrival = lineup_.max(now_us());
    // On a shared core a rank starts late, and that wait is part of the collective's time.
    if (job_.crowded) return last_arrival;
    double now = now_us();
    while (now < last_arrival + start_delay_us) now = now_us();
    return now;
  }

  /// Nobody goes on to write the next input on a core where a call is still being timed.
  void end_together(const Call& call) {
    lineup_.wait_for_all();
    if (call.tidy) call.tidy();
  }

  double time_call(Trial& trial, const Call& call) {
    Gap none;
    trial.rewrite_input();
    const double start = start_together();
    call.run(none);
    const double time = now_us() - start - clock_cost_us_;
    end_together(call);
    return time;
  }

  std::vector<double> time_calls(Trial& trial, const Call& call, double budget_us,
                                 std::size_t fewest) {
    std::vector<double> samples;
    samples.reserve(most_calls);
    const double start = now_us();
    while (samples.size() != most_calls) {
      samples.push_back(time_call(trial, call));
      const double allowed = samples.size() < fewest ? budget_us * most_overrun : budget_us;
      if (lineup_.max(now_us() - start) > allowed) break;
    }
    return samples;
  }

  double latency_us(Trial& trial, const Call& call) {
    const double budget_us = std::chrono::duration<double, std::micro>(job_.budget).count();
    time_calls(trial, call, budget_us / 4, fewest_warmup_calls);
    return lineup_.max(median(time_calls(trial, call, budget_us, fewest_timed_calls)));
  }

  double overlap_percent(Trial& trial, const Call& call) {
    const double alone = latency_us(trial, call);
    std::vector<double> samples;
    for (int i = 0; i != overlap_calls; ++i) {
      Gap gap(overlap_sleep);
      trial.rewrite_input();
      start_together();
      const double start = now_us();
      call.run(gap);
      samples.push_back(now_us() - start - gap.slept_us());
      end_together(call);
    }
    return 100 * lineup_.max(median(samples)) / alone;
  }

  double idle_percent(Trial& trial, const Call& call) {
    time_call(trial, call);
    Gap none;
    trial.rewrite_input();
    const double start = start_together();
    const double cpu_start = read_us(CLOCK_PROCESS_CPUTIME_ID);
    const bool late = trial.rank == root;
    if (late) std::this_thread::sleep_for(idle_wait);
    call.run(none);
    const double busy = (read_us(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / (now_us() - start);
    end_together(call);
    return 100 * lineup_.max(late ? 0 : busy);
  }

  const Job& job_;
  Lineup lineup_;
  double clock_cost_us_ = clock_cost_us();
};

void print_figure(const std::string& collective, std::size_t size, const Trial& trial,
                  const Call& call, double value) {
  std::cout << R"({"collective": )" << std::quoted(collective) << R"(, "size": )" << size
            << R"(, "bytes": )" << trial.bytes << R"(, "call": )" << std::quoted(call.name)
            << R"(, "value": )" << value << "}\n"
            << std::flush;
}

}  // namespace

void Gap::pass() {
  const double start = now_us();
  std::this_thread::sleep_for(sleep_);
  slept_us_ = now_us() - start;
}

void run_rank(const Job& job, int rank, const Offer& offer) {
  pin(rank);
  Timer timer(job, rank);
  for (const std::string& name : job.collectives) {
    for (const std::size_t size : job.sizes) {
      Trial trial(parse_collective(name), size, rank, job.world);
      const bool sized = trial.bytes != 0;
      for (const Call& call : offer(trial)) {
        if (!(call.blocking ? job.blocking_calls : job.nonblocking_calls)) continue;
        const double value = timer.measure(trial, call);
        if (rank == 0) print_figure(name, sized ? size : 0, trial, call, value);
      }
      if (!sized) break;
    }
  }
}

}  // namespace harness
