// The Adam optimizer. It treats each weight by itself, so sharding changes no result.

#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include "tensor.hpp"

namespace training {

class Adam {
 public:
  explicit Adam(std::size_t weights) : mean_(weights), mean_square_(weights) {}

  void update(std::span<float> weights, std::span<const float> gradient) {
    // The averages start at zero, and these undo that bias.
    mean_bias_ *= mean_decay;
    square_bias_ *= square_decay;
    const float rate = learning_rate * std::sqrt(1 - square_bias_) / (1 - mean_bias_);

    for (std::size_t i = 0; i != weights.size(); ++i) {
      mean_[i] += (1 - mean_decay) * (gradient[i] - mean_[i]);
      mean_square_[i] += (1 - square_decay) * (gradient[i] * gradient[i] - mean_square_[i]);
      weights[i] -= rate * mean_[i] / (std::sqrt(mean_square_[i]) + epsilon);
    }
  }

  /// All that another process needs to go on from here.
  std::array<std::span<float>, 4> state() {
    return {mean_, mean_square_, std::span(&mean_bias_, 1), std::span(&square_bias_, 1)};
  }

 private:
  static constexpr float learning_rate = 2e-3F;
  static constexpr float mean_decay = 0.9F;
  static constexpr float square_decay = 0.999F;
  static constexpr float epsilon = 1e-6F;

  Tensor mean_;
  Tensor mean_square_;
  float mean_bias_ = 1;
  float square_bias_ = 1;
};

}  // namespace training
