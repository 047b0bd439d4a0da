// Prints, for each layer of the examples' model, the loss's slope along random directions: first
// from the backward pass, and then from finite differences.

#include <cstddef>
#include <cstdio>
#include <random>
#include <vector>

#include "training/model.hpp"

namespace {

using namespace training;

Pass forward(const std::vector<Layer>& layers, const std::vector<Tensor>& weights) {
  // Bytes repeat, so that rows of the embedding's gradient have several terms.
  Batch batch{{}, {'a', 'b', 255}, 5};
  for (std::size_t i = 0; i != batch.targets.size() * context_bytes; ++i) {
    batch.contexts.push_back(static_cast<unsigned char>(i * i % 7 * 40));
  }
  Pass pass(batch);
  for (std::size_t i = 0; i != layers.size(); ++i) pass.forward(layers[i], weights[i]);
  return pass;
}

}  // namespace

int main() {
  constexpr float nudge = 1e-3F;
  const std::vector<Layer> layers = make_layers(12);
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<Tensor> weights;
  weights.reserve(layers.size());
  for (const Layer& layer : layers) weights.push_back(layer.random_weights(random));

  Pass pass = forward(layers, weights);
  pass.loss();
  for (std::size_t i = layers.size(); i-- != 0;) {
    Tensor gradient(layers[i].size(), 1);
    pass.backward(layers[i], weights[i], gradient);
    for (int trial = 0; trial != 4; ++trial) {
      Tensor direction(gradient.size());
      for (float& value : direction) value = uniform(random);
      const auto loss_at = [&](float distance) {
        std::vector<Tensor> moved = weights;
        add_scaled(moved[i], distance, direction);
        return forward(layers, moved).loss();
      };
      std::printf("%zu %f %f\n", i, dot(gradient, direction),
                  (loss_at(nudge) - loss_at(-nudge)) / (2 * nudge));
    }
  }
}
