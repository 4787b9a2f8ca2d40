#pragma once

#include <memory>
#include <vector>

#include "algorithms/common/parameters.hpp"
#include "core/kernels/matrix.hpp"
#include "core/learning/learner.hpp"

namespace troupe {

/// One learner's rows of a minibatch. Each matrix has a column for each of them.
struct PolicyMinibatch {
  enum Number : unsigned char { old_log_prob, advantage, value_target, number_count };

  size_t rows = 0;
  std::vector<float> inputs;  ///< [rows, inputs].
  kernels::Matrix actions;
  kernels::Matrix mask_bias;  ///< Added to the logits; it has no rows without masks.
  kernels::Matrix numbers;    ///< A row for each `Number`.
};

struct PolicyLossWeights {
  float scale = 0;  ///< One over the rows of the whole minibatch.
  float clip = 0;   ///< 0 for the plain policy gradient.
  float value = 0;
  float entropy = 0;
};

/// policy_loss + value * value_loss - entropy * (the distribution's entropy).
class PolicyGradientLoss : public Loss {
 public:
  static LossLayout layout() {
    return {.metrics = {"policy_loss", "value_loss", "entropy", "kl", "clip_fraction"}};
  }

  /// The critic's value for each row of `inputs`.
  virtual void values(const float* inputs, std::span<float> into) = 0;

  virtual void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) = 0;
};

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context);
std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context);

}  // namespace troupe
