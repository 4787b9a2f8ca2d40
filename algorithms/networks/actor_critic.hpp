#pragma once

#include <troupe/distributions.hpp>

#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// The model of the policy-gradient algorithms. The network `policy` gives logits for discrete actions, or
/// the means of a Gaussian whose `log_std` does not depend on the observation. The value comes from a network
/// `critic`, or else is the last of `policy`'s outputs.
struct ActorCriticOptions {
  bool has_value = true;
  bool shared = false;
  Recurrence recurrence = {};
  double initial_log_std = 0;
  CriticOptions critic = {};
  bool squash = false;
  bool central_critic = false;

  void declare(Options& options);
  ModelSpec model(const Config& config, const AgentSpec& agent) const;
};

// Such a model at each row's observation. However often these are called, each network runs once.

ProductDistribution action_distribution(Graph& g, const std::optional<Value>& observation = {});
Value state_value(Graph& g, const std::optional<Value>& observation = {});

/// Like `state_value`, for a critic of another name.
Value critic_value(Graph& g, const std::string& network, const std::optional<Value>& observation = {});

/// The column that a central critic takes.
StandardisedColumn critic_state();

/// For `act`: samples from the distribution and records `log_prob`, or takes its mode.
Value sample_action(Graph& g, bool explore);
/// For `explain`: defines the `probabilities` of any choices; and `value`, if the model has one that needs
/// only the observation.
void explain_value(Graph& g);

/// How many of the outputs of `policy` are logits or means.
size_t distribution_outputs(const Space& action);

}  // namespace troupe
