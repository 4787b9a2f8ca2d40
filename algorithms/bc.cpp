// Behaviour cloning: maximise the likelihood of the recorded actions.

#include "algorithms/common/actor_critic.hpp"

namespace troupe {
namespace {

class Bc final : public GraphAlgorithm {
 public:
  Bc() { replay_.batch_size = 256; }

  bool offline() const override { return true; }

  void declare(Options& options) override {
    replay_.declare_batch_size(options);
    optimiser_.declare(options);
    declare_squash(options, model_.squash);
    offline_.declare(options);
  }

  DataPlan plan(const Config& /*config*/) const override { return offline_plan(replay_, offline_); }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return model_.model(config, agent);
  }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }

  Training training() const override { return {.groups = {{.optimiser = optimiser_}}, .replay = &replay_}; }

  void loss(Graph& g) const override {
    const ProductDistribution policy = action_distribution(g);
    const Value policy_loss = -mean(policy.log_prob(g.action()));
    g.minimise(policy_loss);
    g.report("policy_loss", policy_loss);
    g.report("entropy", policy.entropy());
  }

 private:
  ActorCriticOptions model_{.has_value = false};
  ReplayPlan replay_;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3), .max_gradient_norm = 10};
  OfflinePlan offline_;
};

const bool registered =
    register_algorithm<Bc>("bc", "Behaviour cloning from a data set, for any kind of action.");

}  // namespace
}  // namespace troupe
