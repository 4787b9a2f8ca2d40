// Advantage actor-critic (Mnih et al. 2016), with one update for each round.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {
namespace {

class A2c final : public GraphAlgorithm {
 public:
  void declare(Options& o) override { options_.declare(o); }

  void suit(Defaults& d) const override {
    options_.set_defaults(d);
    d.divide_round({.envs = 16, .fragment_steps = 16, .shortest = 4});
  }

  DataPlan plan(const Config& config) const override {
    return plan_of_rounds(config, options_.fragment_steps);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return options_.networks.model(config, agent);
  }
  bool has_central_critic() const override { return options_.networks.central_critic; }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override { return options_.training(); }

  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    options_.define_targets(g, value, gae(g, value, options_.gamma, options_.lambda));
  }

  void loss(Graph& g) const override { advantage_actor_critic_loss(g, options_); }

 private:
  PolicyGradientOptions options_;
};

const bool registered = register_built_in<A2c>("a2c", "Advantage actor-critic, in rounds.");

}  // namespace
}  // namespace troupe
