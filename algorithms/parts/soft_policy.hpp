#pragma once

// What SAC, TQC, XQC and CQL share: a stochastic policy whose entropy a tuned temperature pays for.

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
  double entropy_by_action = -1;  ///< Without that, the target for each continuous number.
  std::optional<Schedule> temperature_rate = {};
  bool squash = true;
  bool normalize_rewards = false;
  int64_t policy_delay = 1;
  ReplayPlan replay = {};
  Recurrence recurrence = {};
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
  void add_temperature(ModelSpec& model) const;
  Training training(size_t critics = 2) const;

  /// Trains the policy to raise Q and its entropy, and tunes the temperature.
  void train_policy(Graph& g, const PolicyValue& policy_value) const;
  /// Holds the policy near its first weights while a fresh critic learns.
  void anchor(Graph& g, const Value& q_value) const;
  /// Trains `q1` and `q2` towards the reward plus `next_value`, that of the next observation.
  void train_twin_critics(Graph& g, const Value& next_value) const;
};

/// One that samples its own steps into replay.
class SoftActorCritic : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override;
  void declare(Options& options) override;
  DataPlan plan(const Config& config) const override;
  Value act(Graph& g, bool explore) const override;

 protected:
  SoftActorCritic() { options_.replay.updates_per_step = 1; }

  size_t fragment_steps_ = 8;
  SoftPolicyOptions options_;
  Exploration exploration_;
  OfflinePlan demonstrations_;
};

inline bool is_discrete(const Graph& g) {
  return g.agent().action.kind() == Space::Kind::discrete;
}

/// Logits, or else means and the logs of deviations.
Value policy_outputs(Graph& g, const Value& observation, At at);
SquashedGaussian policy_at(Graph& g, const Value& observation, At at);
Value temperature(Graph& g);

Value greedy_action(Graph& g);

/// By the lower of two critics: for the policy's loss, and for the critics' target.
PolicyValue policy_value(Graph& g);
PolicyValue next_policy_value(Graph& g);
/// For `explain`: the lower critic's `value` of the greedy action, and the `probabilities` of any choices.
void explain_twin_critics(Graph& g);

}  // namespace troupe
