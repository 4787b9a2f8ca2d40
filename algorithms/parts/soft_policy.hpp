#pragma once

// What SAC, TQC and CQL share: a stochastic policy whose entropy a tuned temperature pays for.

#include <troupe/distributions.hpp>

#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/continuous_control.hpp"

namespace troupe {

/// What the policy does at an observation: from one continuous action, or averaged over all discrete ones.
struct PolicyValue {
  Value log_prob;
  Value q_value;
};

struct SoftPolicyOptions {
  double initial_temperature = 0.5;
  std::optional<double> target_entropy = {};
  std::optional<Schedule> temperature_rate = {};
  bool squash = true;
  bool normalize_rewards = false;
  ReplayPlan replay = {};
  CriticOptions critic = {};
  CriticTraining critic_training = {};
  OptimiserOptions optimiser{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  TargetOptions targets{.period = 1, .tau = 0.005};

  SoftPolicyOptions() { replay.batch_size = 128; }

  /// All but those of `replay`.
  void declare(Options& options);
  /// The policy, the critics `q1` to `qN` and the temperature. With `quantiles`, a critic predicts that many.
  ModelSpec model(const Config& config, const AgentSpec& agent, size_t critics = 2,
                  size_t quantiles = 0) const;
  Training training(size_t critics = 2) const;

  /// Trains the policy to raise Q and its entropy, and tunes the temperature.
  void train_policy(Graph& g, const PolicyValue& policy_value) const;
  /// Holds the policy near its first weights while a fresh critic learns.
  void anchor(Graph& g, const Value& q_value) const;
  /// Trains `q1` and `q2` towards the reward plus `next_value`, that of the next observation.
  void train_twin_critics(Graph& g, const Value& next_value) const;
};

inline bool is_discrete(const Graph& g) {
  return g.agent().action.kind() == Space::Kind::discrete;
}

/// Logits, or else means and the logs of deviations.
Value policy_outputs(Graph& g, const Value& observation, At at);
SquashedGaussian policy_at(Graph& g, const Value& observation, At at);
Value temperature(Graph& g);

Value greedy_action(Graph& g);
Value exploring_action(Graph& g, const Exploration& exploration);

/// By the lower of two critics: for the policy's loss, and for the critics' target.
PolicyValue policy_value(Graph& g);
PolicyValue next_policy_value(Graph& g);
/// For `explain`: the lower critic's `value` of the greedy action, and the `probabilities` of any choices.
void explain_twin_critics(Graph& g);

}  // namespace troupe
