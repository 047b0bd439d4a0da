// A byte-level language model: it embeds the last few bytes, and a multi-layer perceptron predicts
// the next. Layers hold no weights, so the trainer decides where those live, and for how long.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "tensor.hpp"

namespace training {

constexpr std::size_t byte_values = 256;
constexpr std::size_t context_bytes = 8;
constexpr std::size_t embedding_width = 16;
constexpr int hidden_layers = 4;

/// A matrix with a row for each input and, except in the embedding, a last row of biases.
struct Layer {
  enum Kind : std::uint8_t { embedding, hidden, output };

  Kind kind;
  std::size_t inputs;
  std::size_t outputs;

  [[nodiscard]] std::size_t size() const {
    return (inputs + (kind == embedding ? 0 : 1)) * outputs;
  }

  [[nodiscard]] Tensor random_weights(std::mt19937& random) const {
    const float limit = kind == embedding ? 1 : std::sqrt(3 / static_cast<float>(inputs));
    std::uniform_real_distribution<float> uniform(-limit, limit);
    Tensor weights(size());
    std::generate_n(weights.begin(), inputs * outputs, [&] { return uniform(random); });
    return weights;
  }
};

inline std::vector<Layer> make_layers(std::size_t width) {
  std::vector<Layer> layers{{Layer::embedding, byte_values, embedding_width},
                            {Layer::hidden, context_bytes * embedding_width, width}};
  layers.insert(layers.end(), hidden_layers - 1, {Layer::hidden, width, width});
  layers.push_back({Layer::output, width, byte_values});
  return layers;
}

/// One rank's share of a step's samples.
struct Batch {
  std::vector<unsigned char> contexts;  // `context_bytes` for each sample.
  std::vector<unsigned char> targets;
  /// The samples on all ranks. Each rank divides by it, so that a sum over ranks is the mean over
  /// samples even when the shares are unequal.
  std::size_t whole_size = 0;
};

auto row(auto& matrix, std::size_t index, std::size_t width) {
  return std::span(matrix).subspan(index * width, width);
}

inline void add_scaled(std::span<float> sum, float scale, std::span<const float> term) {
  for (std::size_t i = 0; i != sum.size(); ++i) sum[i] += scale * term[i];
}

inline float dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// A batch's trip through the model: `forward` through each layer, `loss`, and `backward` through
/// each in reverse.
class Pass {
 public:
  explicit Pass(Batch batch) : batch_(std::move(batch)) {}

  void forward(const Layer& layer, std::span<const float> weights) {
    activations_.push_back(layer.kind == Layer::embedding ? embed(weights) : dense(layer, weights));
  }

  /// This share's part of the mean cross-entropy, in nats a byte.
  double loss() {
    const auto samples = static_cast<float>(batch_.whole_size);
    double total = 0;
    slope_ = activations_.back();
    for (std::size_t sample = 0; sample != batch_.targets.size(); ++sample) {
      const auto scores = row(slope_, sample, byte_values);
      const unsigned char target = batch_.targets[sample];
      const float highest = std::ranges::max(scores);  // Subtracted, so that `exp` cannot overflow.
      total += highest - scores[target];
      for (float& score : scores) score = std::exp(score - highest);
      const float sum = std::reduce(scores.begin(), scores.end());
      total += std::log(sum);
      for (float& score : scores) score /= sum * samples;
      scores[target] -= 1 / samples;
    }
    return total / samples;
  }

  /// Overwrites `gradient` with that of `loss` with respect to this layer's weights.
  void backward(const Layer& layer, std::span<const float> weights, std::span<float> gradient) {
    if (layer.kind == Layer::hidden) {
      const Values& tanh = activations_.back();
      for (std::size_t i = 0; i != slope_.size(); ++i) slope_[i] *= 1 - tanh[i] * tanh[i];
    }
    activations_.pop_back();
    std::ranges::fill(gradient, 0.0F);
    layer.kind == Layer::embedding ? embed_backward(gradient)
                                   : dense_backward(layer, weights, gradient);
  }

 private:
  using Values = std::vector<float>;

  [[nodiscard]] Values embed(std::span<const float> weights) const {
    Values out;
    for (const unsigned char byte : batch_.contexts) {
      const auto vector = row(weights, byte, embedding_width);
      out.insert(out.end(), vector.begin(), vector.end());
    }
    return out;
  }

  void embed_backward(std::span<float> gradient) const {
    for (std::size_t i = 0; i != batch_.contexts.size(); ++i) {
      add_scaled(row(gradient, batch_.contexts[i], embedding_width), 1,
                 row(slope_, i, embedding_width));
    }
  }

  [[nodiscard]] Values dense(const Layer& layer, std::span<const float> weights) const {
    Values out(batch_.targets.size() * layer.outputs);
    for (std::size_t sample = 0; sample != batch_.targets.size(); ++sample) {
      const auto x = row(activations_.back(), sample, layer.inputs);
      const auto y = row(out, sample, layer.outputs);
      add_scaled(y, 1, weights.last(layer.outputs));
      for (std::size_t i = 0; i != x.size(); ++i) add_scaled(y, x[i], row(weights, i, y.size()));
    }
    if (layer.kind == Layer::hidden) {
      for (float& value : out) value = std::tanh(value);
    }
    return out;
  }

  void dense_backward(const Layer& layer, std::span<const float> weights,
                      std::span<float> gradient) {
    Values input_slope(activations_.back().size());
    for (std::size_t sample = 0; sample != batch_.targets.size(); ++sample) {
      const auto x = row(activations_.back(), sample, layer.inputs);
      const auto dx = row(input_slope, sample, layer.inputs);
      const auto dy = row(slope_, sample, layer.outputs);
      add_scaled(gradient.last(layer.outputs), 1, dy);
      for (std::size_t i = 0; i != x.size(); ++i) {
        add_scaled(row(gradient, i, dy.size()), x[i], dy);
        dx[i] = dot(dy, row(weights, i, dy.size()));
      }
    }
    slope_ = std::move(input_slope);
  }

  Batch batch_;
  std::vector<Values> activations_;  // Each layer's output, until `backward` has passed it.
  Values slope_;                     // Of the loss, with respect to the last of those.
};

}  // namespace training
