#pragma once

#include "algorithms/networks/q_network.hpp"

namespace troupe {

/// The rule of DQN, Rainbow and Ape-X. What derives from it says how workers explore.
class QLearning : public GraphAlgorithm {
 public:
  QLearning() { replay_.n_step = 3; }

  void set_defaults(Config& config) const override;
  void suit(Defaults& defaults) const override;
  void declare(Options& options) override;
  DataPlan plan(const Config& config) const override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const final;
  Value act(Graph& g, bool explore) const final;
  void explain(Graph& g) const final;
  void log_acting(WorkerRank worker, const Clock& clock, Metrics& metrics) const final;
  Training training() const final;
  void loss(Graph& g) const final;

 protected:
  /// The probability of a random action.
  virtual double epsilon(WorkerRank worker, const Clock& clock) const = 0;

  size_t fragment_steps_ = 4;
  ReplayPlan replay_;
  QNetwork network_;

 private:
  void distributional_loss(Graph& g, const Value& next_action) const;

  bool double_q_ = true;
  double huber_delta_ = 1;
  bool normalize_rewards_ = false;
  OptimiserOptions optimiser_{.learning_rate = Schedule(5e-4), .max_gradient_norm = 10};
  TargetOptions targets_;
  OfflinePlan demonstrations_;
};

/// Every worker has the same epsilon, on a schedule.
class Dqn : public QLearning {
 public:
  void declare(Options& options) final;
  void suit(Defaults& defaults) const override;

 private:
  double epsilon(WorkerRank worker, const Clock& clock) const final;

  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
};

}  // namespace troupe
