#pragma once

#include "algorithms/common/gradient_learner.hpp"
#include "algorithms/common/model_building.hpp"
#include "algorithms/sac/loss.hpp"

namespace troupe {

/// Soft actor-critic (Haarnoja et al. 2018), less its data plan. CQL is built on it too.
class SoftAlgorithm : public TwoBackendAlgorithm {
 public:
  SoftAlgorithm() { replay_.batch_size = 128; }

  void set_defaults(Config& config) const override { config.model.activation = "relu"; }
  void declare(Options& options) override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const override;
  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const final;
  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const final;

 protected:
  double initial_temperature_ = 0.5;
  SoftLossOptions loss_;
  OptimiserOptions optimiser_{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  TargetOptions targets_{.period = 1, .tau = 0.005};
  ReplayPlan replay_;
};

}  // namespace troupe
