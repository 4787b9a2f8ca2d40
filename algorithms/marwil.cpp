// Monotonic advantage re-weighted imitation learning (Wang et al. 2018): behaviour cloning in which an action
// counts for more if the return that followed it was high.

#include "algorithms/built_in.hpp"
#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/offline_learning.hpp"

namespace troupe {
namespace {

constexpr const char* log_variance = "log_advantage_variance";

class Marwil final : public Imitation {
 public:
  Marwil() { replay_.n_step = 5; }

  void set_defaults(Config& config) const override { config.model.activation = "relu"; }
  void suit(Defaults& defaults) const override {
    set_offline_defaults(defaults);
    model_.recurrence.suit_data_set(defaults);
    set_reward_normalisation_defaults(defaults);
  }

  void declare(Options& o) override {
    o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
    o.add("algorithm.n_step", &replay_.n_step, "The n of n-step returns.").within(1, 1000);
    weighting_.declare(o, "units of its running root mean square");
    replay_.declare_batch_size(o);
    declare_reward_normalisation(o, normalize_rewards_);
    optimiser_.declare(o);
    model_.critic.declare(o);
    declare_squash(o, model_.squash);
    model_.recurrence.declare(o, replay_);
    offline_.declare(o);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = model_.model(config, agent);
    model.add_tensor(log_variance, {1}, {});
    return model;
  }

  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override {
    // The scale has many powers of ten to cross, and its gradient is clipped so that it can turn round.
    const OptimiserOptions quickly{.learning_rate = Schedule(0.02), .max_gradient_norm = 1};
    return {.groups = {{.optimiser = optimiser_}, {.parts = {log_variance}, .optimiser = quickly}},
            .replay = &replay_,
            .normalize_rewards = normalize_rewards_};
  }

  void loss(Graph& g) const override {
    const Value target = replay_target(g, stop_gradient(state_value(g, g.next_observation())));
    const Value advantage = target - state_value(g);
    const Value value_loss = 0.5 * mean(square(advantage));
    g.minimise(value_loss);
    g.report("value_loss", value_loss);

    // This is least where the variance is the advantages' mean square.
    const Value learnt = g.parameter(log_variance);
    g.minimise(mean(learnt + (stop_gradient(square(advantage)) + 1e-8) * exp(-learnt)));
    const Value scale = exp(0.5 * g.parameter(log_variance, At::frozen));
    g.report("advantage_scale", scale);

    weighting_.imitate(g, advantage / scale);
  }

 private:
  AdvantageWeighting weighting_{.beta = 1, .max_weight = 20};
};

const bool registered = register_built_in<Marwil>(
    "marwil", "Behaviour cloning weighted by advantage, from a data set, for any kind of action.");

}  // namespace
}  // namespace troupe
