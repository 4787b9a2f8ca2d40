// Deep Q-learning (Mnih et al. 2015), with double Q (van Hasselt et al. 2016), dueling networks (Wang et al.
// 2016), n-step returns, prioritised replay (Schaul et al. 2016) and a distribution of returns (Bellemare et
// al. 2017).

#include "algorithms/dqn.hpp"

#include <troupe/distributions.hpp>

#include "algorithms/built_in.hpp"
#include "algorithms/parts/action_values.hpp"

namespace troupe {

void QLearning::set_defaults(Config& config) const {
  config.model.activation = "relu";
  config.workers.envs = 4;
}

void QLearning::suit(Defaults& d) const {
  set_q_learning_defaults(d, replay_, network_.lstm);
  set_reward_normalisation_defaults(d);
  // The Huber loss finds a median where rare outcomes are large, and so does prioritised replay that is
  // not corrected in full.
  if (d.since(3) && !network_.is_distributional()) d.set("algorithm.huber_delta", "inf");
  if (d.since(3)) set_importance_weight_defaults(d, replay_);
}

void QLearning::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps_);
  o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
  o.add("algorithm.double_q", &double_q_,
        "Double Q-learning: the online network picks the next action, and the target network evaluates it.");
  network_.declare(o);
  declare_lstm(o, network_.lstm, replay_.sequence_length);
  o.add("algorithm.huber_delta", &huber_delta_, "The TD error beyond which the Huber loss is linear.")
      .above(0)
      .or_infinite()
      .only_with("model.atoms = 1", [this] { return !network_.is_distributional(); });
  declare_reward_normalisation(o, normalize_rewards_);
  optimiser_.declare(o);
  targets_.declare(o);
  replay_.declare(o);
  o.add("model.burn_in", &replay_.burn_in,
        "Steps before each replayed sequence that only bring its stored state up to date.")
      .within(0, 10'000)
      .only_with("model.lstm above 0", [this] { return network_.lstm > 0; });
  demonstrations_.declare_as_demonstrations(o);
}

DataPlan QLearning::plan(const Config& config) const {
  return replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
}

ModelSpec QLearning::model(const Config& config, const AgentSpec& agent) const {
  require_discrete_action(config, agent);
  return network_.model(config, agent);
}

Value QLearning::act(Graph& g, bool explore) const {
  const Value scores = network_.ranking(g, g.observation(), At::current, explore);
  if (!explore) return best_allowed(scores, g.mask());
  return epsilon_greedy(g, scores, g.scheduled_by_worker([this](const Clock& clock, WorkerRank worker) {
    return epsilon(worker, clock);
  }));
}

void QLearning::explain(Graph& g) const {
  g.define("q", network_.q_values(g, g.observation(), At::current));
}

void QLearning::log_acting(WorkerRank worker, const Clock& clock, Metrics& metrics) const {
  metrics.mean("epsilon", epsilon(worker, clock));
  metrics.max("epsilon_max", epsilon(worker, clock));
}

Training QLearning::training() const {
  return {.groups = {{.optimiser = optimiser_, .targets = targets_}},
          .replay = &replay_,
          .normalize_rewards = normalize_rewards_};
}

void QLearning::loss(Graph& g) const {
  const Value next = g.next_observation();
  const Value best =
      best_allowed(network_.ranking(g, next, double_q_ ? At::frozen : At::target), g.next_mask());
  if (network_.is_distributional()) return distributional_loss(g, best);
  const Value target = replay_target(g, gather(network_.q_values(g, next, At::target), best));

  const Value q = gather(network_.q_values(g, g.observation(), At::current, true), g.action());
  const Value error = huber_delta_ < infinity ? huber(q - target, huber_delta_) : 0.5 * square(q - target);
  const Value q_loss = mean(importance_weight(g, replay_) * error);
  g.minimise(q_loss);
  g.prioritise(q - target);
  g.report("q_loss", q_loss);
  g.report("q_mean", q);
  g.report("td_error", abs(q - target));
}

/// Hessel et al. 2018, equation 3: the KL divergence from the projected target, which is also the priority.
void QLearning::distributional_loss(Graph& g, const Value& next_action) const {
  const std::vector<float> support = network_.support();
  const Value atoms = g.constant(support);
  const Value next_probs = softmax(network_.logits_of(g, g.next_observation(), next_action, At::target));
  const Value moved = replay_target(g, atoms);
  const Value target = project(g, next_probs, moved, support);

  const Value log_probs = log_softmax(network_.logits_of(g, g.observation(), g.action(), At::current, true));
  const Value divergence = sum(target * (log(max(target, 1e-12)) - log_probs));
  const Value q_loss = mean(importance_weight(g, replay_) * divergence);
  g.minimise(q_loss);
  g.prioritise(divergence);
  const Value q = sum(exp(log_probs) * atoms);
  const Value unclipped = sum(next_probs * moved);
  g.report("q_loss", q_loss);
  g.report("q_mean", q);
  g.report("td_error", abs(q - unclipped));
  g.report("targets_clipped", (unclipped < support.front()) + (unclipped > support.back()));
}

void Dqn::declare(Options& options) {
  options.add("algorithm.epsilon", &epsilon_, "The probability of a random action.").within(0, 1);
  QLearning::declare(options);
}

void Dqn::suit(Defaults& d) const {
  QLearning::suit(d);
  set_epsilon_defaults(d, 20);
  d.divide_round({.envs = 4, .fragment_steps = 4, .shortest = 1});
}

double Dqn::epsilon(WorkerRank /*worker*/, const Clock& clock) const {
  return epsilon_.at(clock.env_steps);
}

namespace {

const bool registered = register_built_in<Dqn>("dqn", "Deep Q-learning from replay, for a Discrete action.");

}  // namespace
}  // namespace troupe
