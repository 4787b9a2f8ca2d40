// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft actor-critic algorithms and
// applications"), and for a Discrete action (Christodoulou 2019).

#include "algorithms/built_in.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

class Sac final : public GraphAlgorithm {
 public:
  Sac() { options_.replay.updates_per_step = 1; }

  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.workers.envs = 1;
  }

  void declare(Options& o) override {
    declare_fragment_steps(o, fragment_steps_);
    options_.declare(o);
    exploration_.declare(o);
    options_.replay.declare(o);
    demonstrations_.declare_as_demonstrations(o);
  }

  void suit(Defaults& d) const override {
    set_reward_normalisation_defaults(d);
    d.divide_round({.envs = 1, .fragment_steps = 8, .shortest = 1});
    if (d.since(3)) set_importance_weight_defaults(d, options_.replay);
    if (d.task.continuous_actions > 0) return set_continuous_control_defaults(d);
    set_q_learning_defaults(d, options_.replay);
    d.set("model.squash", false);
    d.set("algorithm.updates_per_step", 0.25);
    if (d.task.pretrained) d.set("algorithm.random_warmup", false);
  }

  DataPlan plan(const Config& config) const override {
    return replay_plan(options_.replay, fragment_steps_, config.workers.sample_async, demonstrations_);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = options_.model(config, agent);
    if (agent.action.continuous_size() == 0 && exploration_.noise == "pink" &&
        config.given("algorithm.noise"))
      config.refuse("algorithm.noise", "\"algorithm.noise\" has no effect on {}; remove it",
                    agent.action.describe());
    return model;
  }

  Value act(Graph& g, bool explore) const override {
    return explore ? exploring_action(g, exploration_) : greedy_action(g);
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

 private:
  size_t fragment_steps_ = 8;
  SoftPolicyOptions options_;
  Exploration exploration_;
  OfflinePlan demonstrations_;
};

const bool registered =
    register_built_in<Sac>("sac", "Soft actor-critic from replay, for a continuous or a Discrete action.");

}  // namespace
}  // namespace troupe
