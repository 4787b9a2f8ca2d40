#pragma once

#include "algorithms/common/gradient_learner.hpp"
#include "algorithms/policy_gradient/loss.hpp"
#include "algorithms/policy_gradient/returns.hpp"

namespace troupe {

struct PolicyGradientOptions {
  double gamma = 0.99;
  double lambda = 0.95;
  double value_weight = 0.5;
  Schedule entropy_weight{0};
  bool normalize_advantages = true;
  bool normalize_rewards = false;
  OptimiserOptions optimiser;

  // Without `declare_clipping`, a draw is one update with the plain policy gradient.
  Schedule clip{0};
  size_t epochs = 1;
  size_t minibatch_size = SIZE_MAX;

  void declare(Options& options);
  void declare_clipping(Options& options);
};

/// Values a draw, estimates its advantages, and goes through it in shuffled minibatches.
class PolicyGradientLearner final : public GradientLearner {
 public:
  PolicyGradientLearner(const LearnerContext& context, const PolicyGradientOptions& options);

  size_t prepare(const Batch& data, Metrics& metrics) override;
  void gradients(size_t minibatch, const Clock& clock) override;
  Batch state() const override;
  void restore(std::span<const float> parameters, const Batch& state) override;

  /// For each row of the last draw.
  std::span<const float> advantages() const { return advantages_; }
  std::span<const float> value_targets() const { return targets_; }

 private:
  void gather(std::span<const uint32_t> rows);

  const PolicyGradientOptions& options_;
  RewardScaler reward_scaler_;
  Batch data_;
  std::vector<float> inputs_, rewards_, values_, advantages_, targets_;
  std::vector<uint32_t> steps_;  ///< The rows that are steps, in this epoch's order.
  size_t minibatches_per_epoch_ = 0;
  PolicyMinibatch minibatch_;
};

}  // namespace troupe
