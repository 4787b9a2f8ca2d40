#pragma once

// What version 0.1 offered for writing an algorithm, as a thin layer over the graph. New algorithms derive
// from `GraphAlgorithm`.

#include <memory>

#include "algorithms/common/actor_critic.hpp"
#include "algorithms/common/optimising_learner.hpp"
#include "algorithms/released/minibatch.hpp"

namespace troupe {

/// What a loss works out beside its gradient.
struct LossLayout {
  LossLayout() = default;
  /// The model's metrics follow the loss's own.
  LossLayout(const ModelSpec& model, std::vector<std::string> own, size_t errors = 0,
             bool has_targets = false);

  size_t own_metrics = 0;
  std::vector<std::string> metrics;
  size_t errors = 0;
  bool has_targets = false;

  /// The last result is the gradient's norm.
  size_t result_count() const { return metrics.size() + errors + 1; }
};

/// Parameters that are all in one group.
class Parameters : public ParameterStore {
 public:
  virtual void step(const kernels::AdamFactors& adam, float max_norm) = 0;
  virtual void blend_targets(float share) = 0;

  void step_groups(std::span<const GroupStep> groups) final { step(groups[0].adam, groups[0].max_norm); }
  void move_targets(std::span<const Range> /*ranges*/, float share) final { blend_targets(share); }
};

/// An algorithm's loss on one backend, with the parameters that it differentiates.
class Loss {
 public:
  virtual ~Loss() = default;
  virtual Parameters& parameters() = 0;
  const LossLayout& layout() const { return layout_; }

 protected:
  LossLayout layout_;
};

/// An algorithm adds `prepare` and `gradients`.
class GradientLearner : public OptimisingLearner {
 protected:
  GradientLearner(const LearnerContext& context, std::unique_ptr<Loss> loss, OptimiserOptions optimiser,
                  std::optional<TargetOptions> targets = {});

  /// The loss that was passed in, whose type the algorithm knows.
  template <class T>
  T& loss() {
    return static_cast<T&>(*loss_);
  }

 private:
  std::unique_ptr<Loss> loss_;
};

/// An algorithm whose loss runs on libtorch, on any device, and on the kernels for plain MLPs.
class TwoBackendAlgorithm : public Algorithm {
 public:
  bool has_fused_path(const ModelSpec& model) const override { return model.trunk().empty(); }
  void check_device(const std::string& device) const final { graph::check_device(device); }
};

/// Where the parts of an `ActorCriticOptions` model are.
struct ActorCritic {
  explicit ActorCritic(const PolicySpec& spec);

  const Space& action;
  const MlpSpec& policy;
  const MlpSpec* critic;        ///< Null when the policy's network gives the value.
  const TensorSpec* log_std;    ///< Null for discrete actions.
  size_t distribution_outputs;  ///< How many of the policy's outputs are logits or means.

  bool has_value() const { return critic || policy.outputs() > distribution_outputs; }
  const MlpSpec& value_network() const { return critic ? *critic : policy; }
  size_t value_output() const { return value_network().outputs() - 1; }
};

/// Samples from the distribution and records `log_prob`, or takes its mode.
std::unique_ptr<Policy> make_actor_critic_policy(const PolicyContext& context);

struct PolicyLossWeights {
  float scale = 0;  ///< One over the rows of the whole minibatch.
  float clip = 0;   ///< 0 for the plain policy gradient.
  float value = 0;
  float entropy = 0;
};

/// policy_loss + value * value_loss - entropy * (the distribution's entropy).
class PolicyGradientLoss : public Loss {
 public:
  /// The critic's value for each row, and unless `log_probs` is null, the log-probability of its action.
  virtual void evaluate(const PolicyMinibatch& minibatch, float* values, float* log_probs) = 0;
  virtual void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) = 0;

 protected:
  explicit PolicyGradientLoss(const PolicySpec& spec);

  ActorCritic parts_;
};

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context);
std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context);
std::unique_ptr<PolicyGradientLoss> make_policy_loss(const LearnerContext& context);

}  // namespace troupe
