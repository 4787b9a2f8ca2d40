#pragma once

#include "core/algorithm/policy.hpp"
#include "core/config/config.hpp"

namespace troupe {

/// The model of the policy-gradient algorithms. The network `policy` gives logits for discrete
/// actions, or the means of a Gaussian whose `log_std` does not depend on the observation. The value
/// comes from a network `critic`, or else is the last of `policy`'s outputs.
struct ActorCriticOptions {
  bool has_value = true;
  bool shared = false;
  size_t lstm = 0;
  double initial_log_std = 0;

  void declare(Options& options);
  ModelSpec model(const Config& config, const AgentSpec& agent) const;
};

/// Where such a model's parts are.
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

}  // namespace troupe
