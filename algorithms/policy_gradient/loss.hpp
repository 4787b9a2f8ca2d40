#pragma once

#include <memory>

#include "algorithms/common/parameters.hpp"
#include "algorithms/policy_gradient/actor_critic.hpp"
#include "algorithms/policy_gradient/minibatch.hpp"

namespace troupe {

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
  /// A model with no value has only the first two metrics.
  explicit PolicyGradientLoss(const PolicySpec& spec) : parts_(spec) {
    std::vector<std::string> names{"policy_loss", "entropy", "value_loss", "kl", "clip_fraction"};
    if (!parts_.has_value()) names.resize(2);
    layout_ = LossLayout(spec.model, std::move(names));
  }

  ActorCritic parts_;
};

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context);
std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context);

inline std::unique_ptr<PolicyGradientLoss> make_policy_loss(const LearnerContext& context) {
  return context.spec.backend == Backend::fused ? make_fused_policy_loss(context)
                                                : make_torch_policy_loss(context);
}

}  // namespace troupe
