#pragma once

// What the algorithms that learn from a data set share.

#include "algorithms/networks/actor_critic.hpp"

namespace troupe {

/// An algorithm whose policy is fitted to recorded actions. It declares those of the members' options that
/// apply.
class Imitation : public GraphAlgorithm {
 public:
  bool offline() const override { return true; }
  DataPlan plan(const Config& /*config*/) const override { return offline_plan(replay_, offline_); }
  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }

 protected:
  Imitation() { replay_.batch_size = 256; }

  ActorCriticOptions model_;
  ReplayPlan replay_;
  OptimiserOptions optimiser_{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  OfflinePlan offline_;
  bool normalize_rewards_ = false;
};

struct AdvantageWeighting {
  double beta = 1;
  double max_weight = 20;

  /// `units` are those of the advantage.
  void declare(Options& options, std::string_view units);
  /// Maximises the likelihood of the recorded actions, each weighted by exp(beta * advantage).
  void imitate(Graph& g, const Value& advantage) const;
};

/// Normalised observations, and layers that fit the spaces.
void set_offline_defaults(Defaults& defaults);

}  // namespace troupe
