// ZeRO: data-parallel training in which a rank keeps only its chunk of the optimizer's state (stage
// 1), of the gradients too (stage 2), and of the weights too (stage 3). Stage 0 keeps everything.
//
//   zero README.md --ranks 4

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <random>
#include <ranges>
#include <span>
#include <stdexcept>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "adam.hpp"
#include "job.hpp"
#include "model.hpp"

namespace {

using namespace training;

/// A layer's weights or its gradient. If sharded, the rank keeps just its own chunk, and has the
/// whole only from `whole` to `drop_whole`.
class Shardable {
 public:
  Shardable(std::size_t size, uvcoll::Bounds own, bool sharded)
      : size_(size), own_(own), sharded_(sharded), chunk_(sharded ? own.size() : 0) {}

  std::span<float> whole() {
    whole_.resize(size_);
    return whole_;
  }

  std::span<float> own() { return sharded_ ? chunk_ : whole().subspan(own_.begin, own_.size()); }

  void drop_whole() {
    if (sharded_) release(whole_);
  }

 private:
  std::size_t size_;
  uvcoll::Bounds own_;
  bool sharded_;
  Tensor chunk_;
  Tensor whole_;
};

class ZeroLayer {
 public:
  ZeroLayer(uvcoll::Comm& comm, int stage, const Layer& layer, std::mt19937& random)
      : comm_(comm),
        stage_(stage),
        layer_(layer),
        own_(stage >= 1 ? comm.chunk(layer.size()) : uvcoll::Bounds{0, layer.size()}),
        adam_(own_.size()),
        gradient_(layer.size(), own_, stage >= 2),
        weights_(layer.size(), own_, stage >= 3) {
    const Tensor initial = comm.rank() == 0 ? layer.random_weights(random) : Tensor();
    if (stage == 3) {
      comm.scatter_into(initial, weights_.own(), 0).get();
    } else {
      std::ranges::copy(initial, weights_.whole().begin());
      comm.broadcast_into(weights_.whole(), 0).get();
    }
  }

  void forward(Pass& pass) {
    if (stage_ == 3) gather_weights();
    pass.forward(layer_, weights_.whole());
    weights_.drop_whole();
  }

  void backward(Pass& pass) {
    if (stage_ == 3) gather_weights();  // A second time: the extra half of stage 3's traffic.
    pass.backward(layer_, weights_.whole(), gradient_.whole());
    weights_.drop_whole();

    if (stage_ == 0) {
      comm_.all_reduce_into(gradient_.whole(), gradient_.whole()).get();
    } else {
      comm_.reduce_scatter_into(gradient_.whole(), gradient_.own()).get();
    }
    gradient_.drop_whole();
  }

  void update() {
    adam_.update(weights_.own(), gradient_.own());
    // With the reduce-scatter, this makes up the two halves of stage 0's all-reduce.
    if (stage_ == 1 || stage_ == 2) gather_weights();
  }

 private:
  void gather_weights() { comm_.all_gather_into(weights_.own(), weights_.whole()).get(); }

  uvcoll::Comm& comm_;
  int stage_;
  Layer layer_;
  uvcoll::Bounds own_;  // The weights that this rank updates.
  Adam adam_;
  Shardable gradient_;
  Shardable weights_;
};

/// Returns this rank's part of the loss.
double train_step(std::vector<ZeroLayer>& model, Pass pass) {
  for (ZeroLayer& layer : model) layer.forward(pass);
  const double loss = pass.loss();
  for (ZeroLayer& layer : model | std::views::reverse) layer.backward(pass);
  for (ZeroLayer& layer : model) layer.update();
  return loss;
}

struct Cost {
  std::size_t held_bytes;  // In tensors between steps, on the rank that has most.
  std::size_t peak_bytes;  // The same at any moment.
  long resident_kib;       // The peak of the whole process, as the kernel saw it.
  double sent_bytes;       // By the average rank in a step.
};

/// Returns each step's loss, and the cost.
std::pair<std::vector<double>, Cost> train(uvcoll::Comm& comm, const Job& job, int stage) {
  std::mt19937 random(0);
  std::vector<ZeroLayer> model;
  model.reserve(job.layers.size());
  for (const Layer& layer : job.layers) model.emplace_back(comm, stage, layer, random);

  std::vector<double> losses;
  const std::uint64_t sent_before = comm.bytes_sent();
  for (int step = 1; step <= job.steps; ++step) {
    losses.push_back(train_step(model, Pass(job.batch(step, comm))));
  }
  const double sent = static_cast<double>(comm.bytes_sent() - sent_before) / job.steps;

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto most = [&](auto value) { return comm.all_reduce(value, uvcoll::Op::max).get(); };
  const Cost cost{most(tensor_memory.bytes), most(tensor_memory.peak_bytes), most(usage.ru_maxrss),
                  comm.all_reduce(sent, uvcoll::Op::mean).get()};
  return {comm.all_reduce(std::move(losses)).get(), cost};
}

}  // namespace

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // Progress shows through a pipe too.
  int ranks = 2;
  const Job job(argc, argv, {{"--ranks", &ranks, 1, 64}});
  uvcoll::Options options = training_options();
  // The paper counts the ring's bytes. For a small layer, `automatic` sends more to save a step.
  options.algorithm = uvcoll::Algorithm::ring;

  std::printf("%zu weights, world of %d; memory and traffic are per rank\n", job.weight_count(),
              ranks);
  std::printf("stage  first loss  last loss  held KiB  peak KiB  process KiB  bytes sent a step\n");
  std::vector<double> plain_losses;
  double plain_bytes = 0;
  for (const int stage : {0, 1, 2, 3}) {
    const auto rank = [&](uvcoll::Comm& comm) { return train(comm, job, stage); };
    const auto [losses, cost] = uvcoll::spawn(ranks, rank, options).front();
    if (stage == 0) {
      plain_losses = losses;
      plain_bytes = cost.sent_bytes;
    }
    std::printf("%5d  %10.6f  %9.6f  %8zu  %8zu  %11ld  %9.0f (%.2fx)\n", stage, losses.front(),
                losses.back(), cost.held_bytes / 1024, cost.peak_bytes / 1024, cost.resident_kib,
                cost.sent_bytes, plain_bytes == 0 ? 1 : cost.sent_bytes / plain_bytes);
    if (losses != plain_losses) throw std::logic_error("the losses differ from stage 0's");
  }
  std::printf("every stage had the same loss at every step\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "zero: %s\n", error.what());
  return 1;
}
