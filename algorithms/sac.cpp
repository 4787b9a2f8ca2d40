// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft actor-critic algorithms and
// applications"), and for a Discrete action (Christodoulou 2019).

#include "algorithms/built_in.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

class Sac final : public SoftActorCritic {
 public:
  void suit(Defaults& d) const override {
    if (d.task.continuous_actions > 0)
      return set_continuous_control_defaults(d, options_.replay, options_.recurrence);
    set_reward_normalisation_defaults(d);
    d.divide_round({.envs = 1, .fragment_steps = 8, .shortest = 1});
    if (d.since(3)) set_importance_weight_defaults(d, options_.replay);
    set_q_learning_defaults(d, options_.replay, options_.recurrence);
    d.set("model.squash", false);
    d.set("algorithm.updates_per_step", 0.25);
    if (d.task.pretrained) d.set("algorithm.random_warmup", false);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = options_.model(config, agent);
    if (agent.action.continuous_size() == 0 && exploration_.noise == "pink" &&
        config.given("algorithm.noise"))
      config.refuse("algorithm.noise", "\"algorithm.noise\" has no effect on {}; remove it",
                    agent.action.describe());
    return model;
  }

  void explain(Graph& g) const override { explain_twin_critics(g); }

  Training training() const override { return options_.training(); }

  /// The losses are taken at the same weights, and each gives a gradient only to its own part.
  void loss(Graph& g) const override {
    // The soft value of equation 3.
    const PolicyValue next = next_policy_value(g);
    options_.train_twin_critics(g, next.q_value - temperature(g) * next.log_prob);

    const PolicyValue now = policy_value(g);
    options_.train_policy(g, now);
    options_.anchor(g, now.q_value);
  }
};

const bool registered =
    register_built_in<Sac>("sac", "Soft actor-critic from replay, for a continuous or a Discrete action.");

}  // namespace
}  // namespace troupe
