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
  size_t sequence_length = 16;
  OptimiserOptions optimiser;

  // Without `declare_clipping`, a draw is one update with the plain policy gradient.
  Schedule clip{0};
  size_t epochs = 1;
  size_t minibatch_size = SIZE_MAX;

  // With `declare_vtrace`, V-trace takes the place of GAE.
  std::optional<VTraceLimits> vtrace;

  void declare(Options& options);
  void declare_reward_scaling(Options& options);
  void declare_clipping(Options& options);
  void declare_vtrace(Options& options);
};

/// Values a draw, estimates its advantages, and goes through it in shuffled minibatches.
class PolicyGradientLearner final : public GradientLearner {
 public:
  PolicyGradientLearner(const LearnerContext& context, const PolicyGradientOptions& options);

  size_t prepare(const Batch& data, Metrics& metrics) override;
  void gradients(size_t minibatch, const Clock& clock) override;
  Batch state() const override;
  void restore(const Batch& state) override;

  /// For each row of the last draw.
  std::span<const float> advantages() const { return advantages_; }
  std::span<const float> value_targets() const { return targets_; }

 private:
  /// Steps that are trained on together: one, unless the model is recurrent.
  struct Sequence {
    uint32_t first;
    uint32_t length;
  };

  void find_sequences(std::span<const RowKind> kind);
  void evaluate();
  void evaluate(std::span<const uint32_t> rows, bool once);
  void estimate(const Steps& steps, Metrics& metrics);
  void pack(std::span<const Sequence> sequences);

  const PolicyGradientOptions& options_;
  RewardScaler reward_scaler_;
  std::vector<float> rewards_, values_, ratios_, advantages_, targets_, evaluated_;
  std::vector<uint32_t> steps_;      ///< The rows that are steps.
  std::vector<uint32_t> ends_;       ///< The closing rows that have a value.
  std::vector<Sequence> sequences_;  ///< In this epoch's order.
  std::vector<size_t> sequences_by_step_;
  size_t minibatches_per_epoch_ = 0;
  PolicyMinibatch minibatch_;
};

}  // namespace troupe
