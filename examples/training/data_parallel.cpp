// Data-parallel training. Every rank holds the whole model and takes a share of each batch, and a
// layer's gradient is summed over the ranks while the backward pass goes on to the next.
//
//   data_parallel README.md --ranks 2

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <tuple>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "job.hpp"
#include "replica.hpp"

namespace {

using namespace training;

struct Style {
  bool overlap = false;
  bool show_progress = false;
};

/// Returns each step's loss, the final weights, and the milliseconds that a step took.
auto train(uvcoll::Comm& comm, const Job& job, Style style) {
  Replica replica = make_replica(job, comm.rank());  // Ranks differ until the broadcast.
  for (Bucket& bucket : replica) comm.broadcast_into(bucket.weights, 0).get();
  std::vector<double> losses;
  const int steps_between_reports = std::max(1, job.steps / 10);

  comm.barrier().get();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 1; step <= job.steps; ++step) {
    losses.push_back(train_step(comm, replica, Pass(job.batch(step, comm)), style.overlap));
    const bool due = step == 1 || step == job.steps || step % steps_between_reports == 0;
    if (due && style.show_progress && comm.rank() == 0) {
      std::printf("step %4d  loss %.6f\n", step, losses.back());
    }
  }
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  return std::tuple(losses, all_weights(replica), took.count() / job.steps);
}

struct Run {
  std::vector<double> losses;
  std::vector<float> weights;
  double step_ms;
};

void require_same_bits(const std::vector<float>& a, const std::vector<float>& b,
                       const char* error) {
  if (std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) != 0) throw std::logic_error(error);
}

Run run(const Job& job, int ranks, Style style) {
  const auto results = uvcoll::spawn(
      ranks, [&](uvcoll::Comm& comm) { return train(comm, job, style); }, training_options());
  const auto& [losses, weights, step_ms] = results.front();
  for (const auto& result : results) {
    require_same_bits(std::get<1>(result), weights, "the replicas differ");
  }
  return {losses, weights, step_ms};
}

template <class T>
double largest_difference(const std::vector<T>& a, const std::vector<T>& b) {
  T largest = 0;
  for (std::size_t i = 0; i != a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

}  // namespace

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // Progress shows through a pipe too.
  int ranks = 2;
  const Job job(argc, argv, {{"--ranks", &ranks, 1, 64}});
  std::printf("%zu weights in %zu buckets, %zu bytes of text, world of %d\n", job.weight_count(),
              job.layers.size(), job.text.size(), ranks);

  const Run overlapped = run(job, ranks, {.overlap = true, .show_progress = true});
  std::printf("with overlap:    %.2f ms a step; the replicas are bit-identical\n",
              overlapped.step_ms);

  const Run waiting = run(job, ranks, {.overlap = false});
  require_same_bits(waiting.weights, overlapped.weights, "overlap changed the weights");
  std::printf("without overlap: %.2f ms a step; the same bits again\n", waiting.step_ms);

  const Run alone = run(job, 1, {});
  std::printf("one process:     %.2f ms a step; losses within %.1e, weights within %.1e\n",
              alone.step_ms, largest_difference(alone.losses, overlapped.losses),
              largest_difference(alone.weights, overlapped.weights));
} catch (const std::exception& error) {
  std::fprintf(stderr, "data_parallel: %s\n", error.what());
  return 1;
}
