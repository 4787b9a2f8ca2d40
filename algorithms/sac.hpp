#pragma once

#include <troupe/distributions.hpp>

#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/continuous_control.hpp"

namespace troupe {

/// The model and the losses of SAC, which CQL and TQC build on. They are added up and taken at the same
/// weights, and each gives a gradient only to its own part. A trunk is trained by the critics'.
class SoftActorCritic : public GraphAlgorithm {
 public:
  SoftActorCritic() { replay_.batch_size = 128; }

  void set_defaults(Config& config) const override { config.model.activation = "relu"; }
  void suit(Defaults& defaults) const override;
  void declare(Options& options) override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const override;
  Value act(Graph& g, bool explore) const override;
  Training training() const final;

 protected:
  /// What the policy does at an observation: from one continuous action, or averaged over all discrete ones.
  struct PolicyValue {
    Value log_prob;
    Value q_value;  ///< By the lower critic.
  };

  virtual std::vector<std::string> critics() const { return {"q1", "q2"}; }
  virtual void add_critic(ModelSpec& model, const Config& config, const std::string& name,
                          const Space& action) const;

  bool normalizes_rewards() const { return normalize_rewards_; }

  static bool is_discrete(const Graph& g) { return g.agent().action.kind() == Space::Kind::discrete; }
  static Value policy_outputs(Graph& g, const Value& observation, At at);
  static SquashedGaussian policy_at(Graph& g, const Value& observation, At at);
  /// For the policy's loss.
  static PolicyValue policy_value(Graph& g);
  /// For the critics' target.
  static PolicyValue next_policy_value(Graph& g);
  static Value temperature(Graph& g);

  /// `next_value` is that of the next observation.
  void train_critics(Graph& g, const Value& next_value) const;
  void train_policy(Graph& g, const PolicyValue& policy_value) const;

  ReplayPlan replay_;
  CriticOptions critic_;
  CriticTraining critic_training_;

 private:
  static PolicyValue policy_value_at(Graph& g, const Value& observation, const std::optional<Value>& mask,
                                     At policy_weights, At critic_weights);
  Value target_entropy(Graph& g) const;

  double initial_temperature_ = 0.5;
  std::optional<double> target_entropy_;
  std::optional<Schedule> temperature_rate_;
  bool squash_ = true;
  bool normalize_rewards_ = false;
  OptimiserOptions optimiser_{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  TargetOptions targets_{.period = 1, .tau = 0.005};
};

/// The same with workers that explore.
class Sac : public SoftActorCritic {
 public:
  Sac() { replay_.updates_per_step = 1; }

  void set_defaults(Config& config) const override;
  void suit(Defaults& defaults) const override;
  void declare(Options& options) override;
  DataPlan plan(const Config& config) const final;
  ModelSpec model(const Config& config, const AgentSpec& agent) const override;
  Value act(Graph& g, bool explore) const final;
  void loss(Graph& g) const override;

 protected:
  /// Holds the policy near its first weights while a fresh critic learns.
  void anchor(Graph& g, const Value& q_value) const;

 private:
  size_t fragment_steps_ = 8;
  Exploration exploration_;
  OfflinePlan demonstrations_;
};

}  // namespace troupe
