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
#include <random>
#include <ranges>
#include <stdexcept>
#include <tuple>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "adam.hpp"
#include "job.hpp"
#include "model.hpp"

namespace {

using namespace training;

/// A layer's gradient is one bucket: one all-reduce.
struct Bucket {
  Layer layer;
  Tensor weights;
  Tensor gradient = Tensor(layer.size());
  Adam adam{layer.size()};
  uvcoll::Future<void> summed{};  // Last, so that it is gone before the gradient that it borrows.
};

std::vector<Bucket> make_replica(uvcoll::Comm& comm, const Job& job) {
  std::mt19937 random(static_cast<unsigned>(comm.rank()));  // Ranks differ until the broadcast.
  std::vector<Bucket> replica;
  for (const Layer& layer : job.layers) {
    replica.push_back({layer, layer.random_weights(random)});
    comm.broadcast_into(replica.back().weights, 0).get();
  }
  return replica;
}

/// Returns the loss on the whole batch.
double train_step(uvcoll::Comm& comm, std::vector<Bucket>& replica, Pass pass, bool overlap) {
  for (const Bucket& bucket : replica) pass.forward(bucket.layer, bucket.weights);
  auto loss = comm.all_reduce(pass.loss());

  for (Bucket& bucket : replica | std::views::reverse) {
    pass.backward(bucket.layer, bucket.weights, bucket.gradient);
    bucket.summed = comm.all_reduce_into(bucket.gradient, bucket.gradient);
    if (!overlap) bucket.summed.wait();
  }
  for (Bucket& bucket : replica | std::views::reverse) {
    bucket.summed.get();
    bucket.adam.update(bucket.weights, bucket.gradient);
  }
  return loss.get();
}

struct Style {
  bool overlap = false;
  bool show_progress = false;
};

/// Returns each step's loss, the final weights, and the milliseconds that a step took.
auto train(uvcoll::Comm& comm, const Job& job, Style style) {
  std::vector<Bucket> replica = make_replica(comm, job);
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

  std::vector<float> weights;
  for (const Bucket& bucket : replica) {
    weights.insert(weights.end(), bucket.weights.begin(), bucket.weights.end());
  }
  return std::tuple(losses, weights, took.count() / job.steps);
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
  const Job job(argc, argv);
  std::printf("%zu weights in %zu buckets, %zu bytes of text, world of %d\n", job.weight_count(),
              job.layers.size(), job.text.size(), job.ranks);

  const Run overlapped = run(job, job.ranks, {.overlap = true, .show_progress = true});
  std::printf("with overlap:    %.2f ms a step; the replicas are bit-identical\n",
              overlapped.step_ms);

  const Run waiting = run(job, job.ranks, {.overlap = false});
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
