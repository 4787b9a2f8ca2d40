// Implicit Q-learning (Kostrikov et al. 2022): the critics are asked only about recorded actions, and the
// policy imitates those in proportion to their advantage.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/offline_learning.hpp"

namespace troupe {
namespace {

class Iql final : public Imitation {
 public:
  void set_defaults(Config& config) const override { config.model.activation = "relu"; }
  void suit(Defaults& defaults) const override {
    set_offline_defaults(defaults);
    model_.recurrence.suit_data_set(defaults);
    set_reward_normalisation_defaults(defaults);
  }

  void declare(Options& o) override {
    o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
    o.add("algorithm.expectile", &expectile_,
          "The value of a state is this expectile of Q over its recorded actions: 0.5 for their mean, and "
          "nearer 1 for their best.")
        .above(0, 1);
    weighting_.declare(o, "the units of the rewards that are learnt from");
    replay_.declare_batch_size(o);
    declare_reward_normalisation(o, normalize_rewards_);
    optimiser_.declare(o);
    targets_.declare(o);
    model_.critic.declare(o);
    declare_squash(o, model_.squash);
    model_.recurrence.declare(o, replay_);
    offline_.declare(o);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = model_.model(config, agent);
    for (const char* name : {"q1", "q2"}) add_q_network(model, config, model_.critic, name, agent.action);
    return model;
  }

  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override {
    return {.groups = {{.optimiser = optimiser_, .targets = targets_}},
            .replay = &replay_,
            .normalize_rewards = normalize_rewards_};
  }

  void loss(Graph& g) const override {
    // Equation 5.
    const Value q_value = lower_q(g, g.observation(), g.action(), At::target);
    const Value advantage = q_value - state_value(g);
    const Value value_loss = mean(where(advantage < 0, 1 - expectile_, expectile_) * square(advantage));
    g.minimise(value_loss);
    g.report("value_loss", value_loss);

    // Equation 6.
    const Value target = replay_target(g, stop_gradient(state_value(g, g.next_observation())));
    const auto [q1, q2] = twin_q(g, g.observation(), g.action(), At::current);
    const Value q_loss = mean(square(q1 - target) + square(q2 - target));
    g.minimise(q_loss);
    g.report("q_loss", q_loss);
    g.report("q_mean", 0.5 * (q1 + q2));

    // Equation 7.
    weighting_.imitate(g, advantage);
  }

 private:
  double expectile_ = 0.8;
  AdvantageWeighting weighting_{.beta = 3, .max_weight = 100};
  TargetOptions targets_{.period = 1, .tau = 0.005};
};

const bool registered =
    register_built_in<Iql>("iql", "Implicit Q-learning from a data set, for any kind of action.");

}  // namespace
}  // namespace troupe
