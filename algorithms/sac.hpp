#pragma once

#include <array>

#include <troupe/distributions.hpp>

#include "algorithms/common/graph_algorithm.hpp"

namespace troupe {

/// The model and the losses of SAC, which CQL builds on. They are added up and taken at the same weights, and
/// each gives a gradient only to its own part. A trunk is trained by the critics'.
class SoftActorCritic : public GraphAlgorithm {
 public:
  SoftActorCritic() { replay_.batch_size = 128; }

  void set_defaults(Config& config) const override { config.model.activation = "relu"; }
  void declare(Options& options) override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const override;
  Value act(Graph& g, bool explore) const override;
  Training training() const final;

 protected:
  static SquashedGaussian policy_at(Graph& g, const Value& observation, At at);
  /// Both critics' values of an action.
  static std::array<Value, 2> critics(Graph& g, const Value& observation, const Value& action, At at);
  /// The lower of the two.
  static Value lower_q(Graph& g, const Value& observation, const Value& action, At at);
  static Value temperature(Graph& g);

  /// `next_value` is that of the next observation.
  void train_critics(Graph& g, const Value& next_value) const;
  /// `log_prob` is that of an action that the policy drew, and `worth` what it is to gain.
  void train_policy(Graph& g, const Value& log_prob, const Value& worth) const;

  ReplayPlan replay_;
  CriticTraining critic_training_;

 private:
  double initial_temperature_ = 0.5;
  std::optional<double> target_entropy_;
  CriticOptions critic_;
  std::optional<Schedule> temperature_rate_;
  bool squash_ = true;
  OptimiserOptions optimiser_{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  TargetOptions targets_{.period = 1, .tau = 0.005};
};

}  // namespace troupe
