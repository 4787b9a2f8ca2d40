// Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016), dueling networks (Wang et al.
// 2016), n-step returns and prioritised replay (Schaul et al. 2016).

#include "algorithms/dqn.hpp"

#include <troupe/distributions.hpp>

namespace troupe {
namespace {

/// The outputs of the network `q`. Dueling or not, they rank the actions as Q does.
Value ranking(Graph& g, const Value& observation, At at) {
  return g.network("q", {g.features(observation, at)}, at);
}

}  // namespace

void QLearning::set_defaults(Config& config) const {
  config.model.activation = "relu";
  config.workers.envs = 4;
}

void QLearning::suit(Defaults& d) const {
  d.normalize_observations();
  suit_replay(d);
  d.let_rate_fall(d.task.has_pictures() ? 2.5e-4 : 1e-3);
  if (d.task.image_side > 0) return suit_images(d);
  // Layer norm keeps Q from running away where there are no data (Ball et al. 2023).
  d.set("model.layer_norm", true);
  d.set("algorithm.n_step", 5);
  d.set("algorithm.gamma", 0.995);
  d.set("algorithm.batch_size", 128);
}

void QLearning::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps_);
  o.add("algorithm.gamma", &replay_.gamma, "The discount.").within(0, 1);
  o.add("algorithm.double_q", &double_q_,
        "The trained network picks the next action, and the target network values it.");
  o.add("algorithm.dueling", &dueling_, "Q is a value network plus an advantage network.");
  o.add("algorithm.huber_delta", &huber_delta_, "The error beyond which the loss is linear.").above(0, 1e9);
  optimiser_.declare(o);
  targets_.declare(o);
  replay_.declare(o);
  demonstrations_.declare_as_demonstrations(o);
}

DataPlan QLearning::plan(const Config& config) const {
  return replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
}

ModelSpec QLearning::model(const Config& config, const AgentSpec& agent) const {
  if (agent.action.kind() != Space::Kind::discrete) {
    config.refuse("algorithm.name", "{} needs a Discrete action, and {} has {}; use ppo",
                  config.algorithm_name, config.env.id, agent.action.describe());
  }
  ModelSpec model = start_model(config, agent);
  add_head(model, config, "q", agent.action.total_choices(), 0.1F);
  model.greedy = {"q"};
  model.end_acting_part();
  if (dueling_) add_head(model, config, "value", 1, 0.1F);
  return model;
}

/// Wang et al., eq. 9.
Value QLearning::q_values(Graph& g, const Value& observation, At at) const {
  const Value advantages = ranking(g, observation, at);
  if (!dueling_) return advantages;
  return g.network("value", {g.features(observation, at)}, at) - average(advantages) + advantages;
}

/// Epsilon-greedy, among the allowed actions.
Value QLearning::act(Graph& g, bool explore) const {
  const Value scores = ranking(g, g.observation(), At::current);
  if (!explore) return best_allowed(scores, g.mask());
  const Value at_random = g.uniform(1) < g.scheduled_by_worker([this](const Clock& clock, WorkerRank worker) {
    return epsilon(worker, clock);
  });
  return best_allowed(where(at_random, g.uniform(scores.width()), scores), g.mask());
}

void QLearning::explain(Graph& g) const {
  g.define("q", q_values(g, g.observation(), At::current));
}

void QLearning::log_acting(WorkerRank worker, const Clock& clock, Metrics& metrics) const {
  metrics.mean("epsilon", epsilon(worker, clock));
  metrics.max("epsilon_max", epsilon(worker, clock));
}

Training QLearning::training() const {
  return {.groups = {{.optimiser = optimiser_, .targets = targets_}}, .replay = &replay_};
}

/// Replay gives the reward summed over n steps, and gamma^n as the discount, which is 0 after a termination.
void QLearning::loss(Graph& g) const {
  const Value next = g.next_observation();
  const Value best = best_allowed(ranking(g, next, double_q_ ? At::frozen : At::target), g.next_mask());
  const Value target =
      g.column(column::reward) + g.column(column::discount) * gather(q_values(g, next, At::target), best);

  const Value q = gather(q_values(g, g.observation(), At::current), g.action());
  const Value q_loss = mean(importance_weight(g, replay_) * huber(q - target, huber_delta_));
  g.minimise(q_loss);
  g.prioritise(q - target);
  g.report("q_loss", q_loss);
  g.report("q_mean", q);
  g.report("td_error", abs(q - target));
}

namespace {

class Dqn final : public QLearning {
 public:
  void declare(Options& options) override {
    options.add("algorithm.epsilon", &epsilon_, "The probability of a random action.").within(0, 1);
    QLearning::declare(options);
  }

  void suit(Defaults& d) const override {
    QLearning::suit(d);
    const int64_t steps = d.task.env_steps.value_or(d.task.has_pictures() ? 5'000'000 : 400'000);
    const int64_t exploring =
        std::clamp<int64_t>(steps / 20, std::min<int64_t>(20'000, steps / 2 + 1), 1'000'000);
    d.set("algorithm.epsilon", fmt::format("[[0, {}], [{}, 0.01]]", d.task.pretrained ? 0.1 : 1, exploring));
  }

 private:
  double epsilon(WorkerRank /*worker*/, const Clock& clock) const override {
    return epsilon_.at(clock.env_steps);
  }

  Schedule epsilon_{{{0, 1.0}, {20'000, 0.01}}};
};

const bool registered = register_algorithm<Dqn>("dqn", "Deep Q-learning from replay, for a Discrete action.");

}  // namespace
}  // namespace troupe
