#include "cli/measure.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <uvcoll/errors.hpp>
#include <vector>

#include "cli/benchmark/uvcoll_calls.hpp"
#include "cli/output.hpp"

namespace uvcoll::cli {
namespace {

/// The ranks may be on several hosts, so only the library can keep them in step.
class CommBarrier final : public benchmark::Barrier {
 public:
  explicit CommBarrier(Comm& comm) : comm_(comm) {}

  void wait() override { comm_.barrier().get(); }
  benchmark::Clock::time_point start() override {
    wait();
    return benchmark::Clock::now();
  }

 private:
  Comm& comm_;
};

/// By nearest rank.
double percentile(std::vector<double> samples, std::size_t percent) {
  std::ranges::sort(samples);
  return samples[(samples.size() * percent + 99) / 100 - 1];
}

double over_ranks(Comm& comm, double time, Average average) {
  if (average == Average::rank0) return comm.broadcast(time, 0).get();
  if (average == Average::mean) return comm.all_reduce(time, Op::mean).get();
  return comm.all_reduce(time, average == Average::min ? Op::min : Op::max).get();
}

}  // namespace

Timing measure(Comm& comm, const benchmark::Case& what, const Method& method, bool overlap) {
  auto* memory = method.shared_memory ? benchmark::shared_memory_of(comm) : nullptr;
  std::vector<benchmark::Workload> workloads;
  std::vector<benchmark::TimedCall> calls;
  workloads.reserve(static_cast<std::size_t>(method.aggregated));  // The calls refer to them.
  while (std::ssize(calls) != method.aggregated) {
    calls.push_back(
        uvcoll_call(comm, workloads.emplace_back(what, comm.rank(), comm.world(), memory)));
  }

  CommBarrier barrier(comm);
  const auto sleep = overlap ? benchmark::overlap_sleep : std::chrono::milliseconds();
  std::vector<double> totals;
  std::vector<double> posts;
  std::vector<double> gets;
  for (int i = 0; i != method.warmup; ++i) time_calls(barrier, workloads, calls);
  for (int i = 0; i != method.iterations; ++i) {
    const auto [post_us, total_us] = time_calls(barrier, workloads, calls, sleep);
    totals.push_back(total_us);
    posts.push_back(post_us);
    gets.push_back(total_us - post_us);
  }

  std::optional<std::size_t> wrong;
  for (int i = 0; i != method.checks; ++i) {
    if (i != 0) time_calls(barrier, workloads, calls);
    for (const benchmark::Workload& workload : workloads) {
      if (const auto count = workload.count_wrong()) wrong = wrong.value_or(0) + *count;
    }
  }
  if (wrong) {
    // Gathered, so that a broken reduction cannot hide its own errors.
    const auto counts = comm.all_gather(std::vector{*wrong}).get();
    wrong = std::reduce(counts.begin(), counts.end());
  }

  const auto figure = [&](double time) {
    return over_ranks(comm, time / method.aggregated, method.average);
  };
  return {.mean_us = figure(std::reduce(totals.begin(), totals.end()) / method.iterations),
          .median_us = figure(percentile(totals, 50)),
          .p99_us = figure(percentile(totals, 99)),
          .post_us = figure(percentile(posts, 50)),
          .get_us = figure(percentile(gets, 50)),
          .wrong = wrong};
}

void require_memory(std::string_view flag, std::size_t array_bytes, int ranks, int aggregated) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const std::size_t share = memory / 2 / static_cast<std::size_t>(ranks);
  if (array_bytes <= share / static_cast<std::size_t>(aggregated)) return;
  throw UsageError(fmt::format(
      "{}: an input and an output of {}{} on each of {} ranks need more than this host's {} MiB of "
      "memory",
      flag, format_bytes(array_bytes), aggregated == 1 ? "" : " for each of --agg_iters calls",
      ranks, memory >> 20U));
}

}  // namespace uvcoll::cli
