#pragma once

#include "algorithms/common/gradient_learner.hpp"
#include "algorithms/common/model_building.hpp"
#include "algorithms/dqn/loss.hpp"

namespace troupe {

/// Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016), dueling networks,
/// n-step returns and prioritised replay. What derives from it says how workers explore.
class QLearning : public TwoBackendAlgorithm {
 public:
  QLearning() { replay_.n_step = 3; }

  void set_defaults(Config& config) const override;
  void declare(Options& options) override;
  DataPlan plan(const Config& config) const override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const final;
  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const final;
  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const final;

 protected:
  /// The chance of a random action.
  virtual double epsilon(const Clock& clock, size_t worker, size_t workers) const = 0;

  size_t fragment_steps_ = 4;
  bool dueling_ = true;
  QLossOptions loss_;
  OptimiserOptions optimiser_{.learning_rate = Schedule(5e-4), .max_gradient_norm = 10};
  TargetOptions targets_;
  ReplayPlan replay_;
};

}  // namespace troupe
