#pragma once

#include "algorithms/common/model_building.hpp"
#include "algorithms/policy_gradient/learner.hpp"

namespace troupe {

/// What the policy-gradient algorithms share. Each adds its defaults and its data plan.
class PolicyGradientAlgorithm : public TwoBackendAlgorithm {
 public:
  void declare(Options& options) override;

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return model_.model(config, agent);
  }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const final {
    return make_actor_critic_policy(context);
  }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const final {
    return std::make_unique<PolicyGradientLearner>(context, learning_);
  }

 protected:
  /// Each draw is as many steps as one fragment from every worker.
  DataPlan round_plan(const Config& config) const;

  /// No rounds: each draw is the first `batch_steps` to arrive, from whichever workers.
  DataPlan stream_plan(const Config& config) const;
  void declare_policy_lag(Options& options);
  void declare_batch_steps(Options& options);

  size_t fragment_steps_ = 64;
  std::optional<int64_t> batch_steps_;
  size_t batch_steps_per_worker_ = 0;
  mutable std::optional<int64_t> max_policy_lag_;  ///< The plan settles it, so the resolved config has it.
  PolicyGradientOptions learning_;
  ActorCriticOptions model_;
};

}  // namespace troupe
