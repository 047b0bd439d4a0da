// A rank's copy of the whole model, and one step of data-parallel training on it.

#pragma once

#include <random>
#include <ranges>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "adam.hpp"
#include "job.hpp"
#include "model.hpp"

namespace training {

/// A layer's gradient is one bucket: one all-reduce.
struct Bucket {
  Layer layer;
  Tensor weights;
  Tensor gradient = Tensor(layer.size());
  Adam adam{layer.size()};
};

using Replica = std::vector<Bucket>;

inline Replica make_replica(const Job& job, int seed) {
  std::mt19937 random(static_cast<unsigned>(seed));
  Replica replica;
  for (const Layer& layer : job.layers) replica.push_back({layer, layer.random_weights(random)});
  return replica;
}

/// Returns the loss on the whole batch. If it throws, the weights and Adam's state are unchanged.
inline double train_step(uvcoll::Comm& comm, Replica& replica, Pass pass, bool overlap) {
  for (const Bucket& bucket : replica) pass.forward(bucket.layer, bucket.weights);
  auto summed_loss = comm.all_reduce(pass.loss());

  std::vector<uvcoll::Future<void>> sums;
  for (Bucket& bucket : replica | std::views::reverse) {
    pass.backward(bucket.layer, bucket.weights, bucket.gradient);
    sums.push_back(comm.all_reduce_into(bucket.gradient, bucket.gradient));
    if (!overlap) sums.back().wait();
  }
  const double loss = summed_loss.get();
  for (auto& sum : sums) sum.get();

  for (Bucket& bucket : replica) bucket.adam.update(bucket.weights, bucket.gradient);
  return loss;
}

inline std::vector<float> all_weights(const Replica& replica) {
  std::vector<float> weights;
  for (const Bucket& bucket : replica) {
    weights.insert(weights.end(), bucket.weights.begin(), bucket.weights.end());
  }
  return weights;
}

}  // namespace training
