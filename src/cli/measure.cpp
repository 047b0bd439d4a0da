#include "cli/measure.hpp"

#include <algorithm>
#include <numeric>
#include <thread>
#include <vector>

#include "cli/workload.hpp"

namespace uvcoll::cli {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// By nearest rank.
double percentile(std::vector<double> samples, std::size_t percent) {
  std::sort(samples.begin(), samples.end());
  return samples[(samples.size() * percent + 99) / 100 - 1];
}

double slowest(Comm& comm, double time) { return comm.all_reduce(time, Op::max).get(); }

std::optional<std::size_t> total_wrong(Comm& comm, const Workload& workload) {
  const std::optional<std::size_t> wrong = workload.count_wrong();
  if (!wrong) return std::nullopt;
  // Gathered, so that a broken reduction cannot hide its own errors.
  const auto counts = comm.all_gather(std::vector{*wrong}).get();
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

/// The first barrier keeps the writing off a core where another rank's call is still being timed.
void line_up(Comm& comm, Workload& workload) {
  comm.barrier().get();
  workload.prepare();
  comm.barrier().get();
}

Timing time_calls(Comm& comm, Workload& workload, Repeats repeats) {
  std::vector<double> samples;
  samples.reserve(static_cast<std::size_t>(repeats.timed));
  for (int call = -repeats.warmup; call != repeats.timed; ++call) {
    line_up(comm, workload);
    const auto start = Clock::now();
    workload.post();
    workload.finish();
    const double time = microseconds_since(start);
    if (call >= 0) samples.push_back(time);
  }
  comm.barrier().get();
  const double total = std::accumulate(samples.begin(), samples.end(), 0.0);
  return {.mean_us = slowest(comm, total / repeats.timed),
          .median_us = slowest(comm, percentile(samples, 50)),
          .p99_us = slowest(comm, percentile(samples, 99)),
          .wrong = total_wrong(comm, workload)};
}

}  // namespace

Timing measure(Comm& comm, const Trial& trial, Repeats repeats) {
  return time_calls(comm, *make_workload(comm, trial), repeats);
}

Overlap measure_overlap(Comm& comm, const Trial& trial, Repeats repeats) {
  const auto workload = make_workload(comm, trial);
  const Timing alone = time_calls(comm, *workload, repeats);

  std::vector<double> posts;
  std::vector<double> gets;
  std::vector<double> both;
  for (int call = 0; call != repeats.timed; ++call) {
    line_up(comm, *workload);
    auto start = Clock::now();
    workload->post();
    posts.push_back(microseconds_since(start));
    std::this_thread::sleep_for(overlap_sleep);
    start = Clock::now();
    workload->finish();
    gets.push_back(microseconds_since(start));
    both.push_back(posts.back() + gets.back());
  }
  comm.barrier().get();

  std::optional<std::size_t> wrong = total_wrong(comm, *workload);
  if (wrong) *wrong += alone.wrong.value_or(0);
  return {.alone_us = alone.median_us,
          .post_us = slowest(comm, percentile(posts, 50)),
          .get_us = slowest(comm, percentile(gets, 50)),
          .exposed_us = slowest(comm, percentile(both, 50)),
          .wrong = wrong};
}

}  // namespace uvcoll::cli
