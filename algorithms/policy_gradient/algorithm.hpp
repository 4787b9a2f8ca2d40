#pragma once

#include "algorithms/policy_gradient/actor_critic.hpp"
#include "algorithms/policy_gradient/learner.hpp"
#include "core/learning/algorithm.hpp"

namespace troupe {

/// What the policy-gradient algorithms share. Each adds its defaults and its data plan.
class PolicyGradientAlgorithm : public Algorithm {
 public:
  void declare(Options& options) override {
    declare_fragment_steps(options, fragment_steps_);
    learning_.declare(options);
    model_.declare(options);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const final {
    return model_.model(config, agent);
  }
  bool has_fused_path(const ModelSpec& /*model*/) const final { return true; }

  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const final {
    return make_actor_critic_policy(context);
  }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const final {
    return std::make_unique<PolicyGradientLearner>(context, learning_);
  }

 protected:
  /// Each draw is one fragment from every worker.
  DataPlan round_plan(const Config& config) const {
    DataPlan plan;
    plan.fragment_steps = fragment_steps_;
    plan.synchronous = !config.workers.sample_async;
    plan.batch_steps = static_cast<int64_t>(config.workers.count * config.workers.envs * fragment_steps_);
    return plan;
  }

  size_t fragment_steps_ = 64;
  PolicyGradientOptions learning_;
  ActorCriticOptions model_;
};

}  // namespace troupe
