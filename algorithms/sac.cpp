// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft actor-critic algorithms and
// applications"), and for a Discrete action (Christodoulou 2019).

#include "algorithms/sac.hpp"

#include "algorithms/built_in.hpp"

namespace troupe {

void SoftActorCritic::suit(Defaults& d) const {
  if (d.task.continuous_actions == 0) d.set("model.squash", false);
  set_reward_normalisation_defaults(d);
}

void SoftActorCritic::declare(Options& o) {
  o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
  o.add("algorithm.initial_temperature", &initial_temperature_,
        "The initial entropy coefficient (alpha), which is then tuned.")
      .within(1e-12, 1e6);
  o.add("algorithm.target_entropy", &target_entropy_,
        "The entropy that the temperature is tuned towards, with actions scaled to [-1, 1]. Without it, "
        "minus the action's size, or "
        "for a Discrete action 0.3 of the most that its mask allows.")
      .within(-1e6, 1e6);
  declare_reward_normalisation(o, normalize_rewards_);
  optimiser_.declare(o);
  critic_training_.declare(o);
  o.add("algorithm.temperature_learning_rate", &temperature_rate_,
        "The learning rate of the temperature. Without it, `learning_rate`.")
      .within(0, 10);
  targets_.declare(o);
  critic_.declare(o);
  declare_squash(o, squash_);
}

ModelSpec SoftActorCritic::model(const Config& config, const AgentSpec& agent) const {
  const Space& action = agent.action;
  const bool discrete = action.kind() == Space::Kind::discrete;
  if (!discrete) require_bounded_box(config, agent, "a Discrete action");
  // Version 1 has no defaults that follow the task, and so saves `true`.
  if (discrete && squash_ && config.version > 1 && config.given("model.squash"))
    config.refuse("model.squash", "\"model.squash\" is only for a Box action, not {}", action.describe());
  ModelSpec model = start_model(config, agent);
  add_head(model, config, "policy", discrete ? action.total_choices() : 2 * action.size(), 0.01F);
  model.greedy = {.network = "policy", .squashed = squash_ && !discrete};
  model.end_acting_part();
  for (const std::string& name : critics()) add_critic(model, config, name, action);
  model.add_tensor("log_temperature", {1}, {.constant = static_cast<float>(std::log(initial_temperature_))});
  return model;
}

void SoftActorCritic::add_critic(ModelSpec& model, const Config& config, const std::string& name,
                                 const Space& action) const {
  add_q_network(model, config, critic_, name, action);
}

Value SoftActorCritic::policy_outputs(Graph& g, const Value& observation, At at) {
  return g.network("policy", {stop_gradient(g.features(observation, at))}, at);
}

SquashedGaussian SoftActorCritic::policy_at(Graph& g, const Value& observation, At at) {
  const Value outputs = policy_outputs(g, observation, at);
  if (g.model().greedy.squashed) return SquashedGaussian(outputs);
  // The outputs are the action itself, so the mean is their inverse tanh. The gradient passes straight
  // through.
  const size_t size = g.agent().action.size();
  const Value action = slice(outputs, 0, size);
  const Value inside = clamp(action, -0.995, 0.995);
  const Value centre = action + stop_gradient(0.5 * log((1 + inside) / (1 - inside)) - action);
  return SquashedGaussian(concatenate({centre, slice(outputs, size, size)}));
}

/// For a Discrete action, Christodoulou's equations 10 and 12.
SoftActorCritic::PolicyValue SoftActorCritic::policy_value_at(Graph& g, const Value& observation,
                                                              const std::optional<Value>& mask,
                                                              At policy_weights, At critic_weights) {
  if (!is_discrete(g)) {
    const auto [action, log_prob] = policy_at(g, observation, policy_weights).sample(g);
    return {log_prob, lower_q(g, observation, action, critic_weights)};
  }
  const Categorical policy(policy_outputs(g, observation, policy_weights), mask);
  const auto q = [&](const char* name) {
    // No gradient goes through these to the policy, so the pass that trains a critic serves here too.
    const At at = critic_weights == At::frozen ? At::current : critic_weights;
    return stop_gradient(g.network(name, {critic_features(g, observation, at)}, at));
  };
  const Value lower = min(q("q1"), q("q2"));
  return {-policy.entropy(), sum(exp(policy.log_probs()) * lower)};
}

SoftActorCritic::PolicyValue SoftActorCritic::policy_value(Graph& g) {
  const Value observation = g.observation();
  return policy_value_at(g, observation, g.mask(), At::current, At::frozen);
}

SoftActorCritic::PolicyValue SoftActorCritic::next_policy_value(Graph& g) {
  const Value observation = g.next_observation();
  return policy_value_at(g, observation, g.next_mask(), At::frozen, At::target);
}

Value SoftActorCritic::temperature(Graph& g) {
  return exp(g.parameter("log_temperature", At::frozen));
}

Value SoftActorCritic::act(Graph& g, bool explore) const {
  const Value outputs = policy_outputs(g, g.observation(), At::current);
  if (is_discrete(g)) {
    const Categorical policy(outputs, g.mask());
    return explore ? policy.sample(g).action : policy.mode();
  }
  const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
  if (explore) return policy.sample(g).action;
  return squash_ ? policy.mode() : clamp(slice(outputs, 0, policy.size()), -1, 1);
}

Training SoftActorCritic::training() const {
  std::vector groups = critic_training_.split({.optimiser = optimiser_, .targets = targets_}, critics());
  if (critic_training_.warmup_steps > 0) {
    // Its target network never moves, and so keeps its first weights.
    ParameterGroup own = groups[0];
    own.name = "policy";
    own.parts = {"policy"};
    own.targets = {.period = INT64_MAX};
    groups.push_back(std::move(own));
  }
  if (temperature_rate_) {
    ParameterGroup own = groups[0];
    own.name = "temperature";
    own.parts = {"log_temperature"};
    own.optimiser.learning_rate = *temperature_rate_;
    groups.push_back(std::move(own));
  }
  return {.groups = std::move(groups), .replay = &replay_, .normalize_rewards = normalize_rewards_};
}

/// Equation 5, for each critic.
void SoftActorCritic::train_critics(Graph& g, const Value& next_value) const {
  const Value target = replay_target(g, next_value);
  const auto [q1, q2] = twin_q(g, g.observation(), g.action(), At::current);
  const Value q_loss =
      0.5 * mean(importance_weight(g, replay_) * (square(q1 - target) + square(q2 - target)));
  g.minimise(q_loss);
  g.prioritise(0.5 * (abs(q1 - target) + abs(q2 - target)));
  g.report("q_loss", q_loss);
  g.report("q_mean", 0.5 * (q1 + q2));
}

/// A target that a mask puts out of reach would raise the temperature without end.
Value SoftActorCritic::target_entropy(Graph& g) const {
  const Space& action = g.agent().action;
  if (!is_discrete(g)) return g.constant(target_entropy_.value_or(-static_cast<double>(action.size())));
  const std::optional<Value> mask = g.mask();
  const Value most = mask ? log(max(sum(*mask), 1)) : g.constant(std::log(action.total_choices()));
  return target_entropy_ ? min(*target_entropy_, 0.98 * most) : 0.3 * most;
}

/// Equation 9 for the policy, and equation 18 for the temperature, which is tuned by its log.
void SoftActorCritic::train_policy(Graph& g, const PolicyValue& policy_value) const {
  const auto& [log_prob, q_value] = policy_value;
  const Value policy_loss = mean(temperature(g) * log_prob - q_value);
  g.minimise(policy_loss);
  g.minimise(-g.parameter("log_temperature") * mean(stop_gradient(log_prob) + target_entropy(g)));
  g.report("policy_loss", policy_loss);
  g.report("entropy", -log_prob);
  g.report("temperature", temperature(g));
}

void Sac::set_defaults(Config& config) const {
  SoftActorCritic::set_defaults(config);
  config.workers.envs = 1;
}

void Sac::declare(Options& options) {
  declare_fragment_steps(options, fragment_steps_);
  SoftActorCritic::declare(options);
  exploration_.declare(options);
  replay_.declare(options);
  demonstrations_.declare_as_demonstrations(options);
}

void Sac::suit(Defaults& d) const {
  SoftActorCritic::suit(d);
  d.divide_round({.envs = 1, .fragment_steps = 8, .shortest = 1});
  if (d.since(3)) set_importance_weight_defaults(d, replay_);
  if (d.task.continuous_actions > 0) return set_continuous_control_defaults(d);
  set_q_learning_defaults(d, replay_);
  d.set("algorithm.updates_per_step", 0.25);
  if (d.task.pretrained) d.set("algorithm.random_warmup", false);
}

DataPlan Sac::plan(const Config& config) const {
  return replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
}

ModelSpec Sac::model(const Config& config, const AgentSpec& agent) const {
  ModelSpec model = SoftActorCritic::model(config, agent);
  if (agent.action.continuous_size() == 0 && exploration_.noise == "pink" && config.given("algorithm.noise"))
    config.refuse("algorithm.noise", "\"algorithm.noise\" has no effect on {}; remove it",
                  agent.action.describe());
  return model;
}

Value Sac::act(Graph& g, bool explore) const {
  if (!explore) return SoftActorCritic::act(g, false);
  if (is_discrete(g)) {
    const Value logits = policy_outputs(g, g.observation(), At::current);
    const Value warmed = where(exploration_.warming_up(g), 0, logits);
    return Categorical(warmed, g.mask()).sample(g).action;
  }
  const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
  return exploration_.act(g, [&](const Value& z) { return policy.with_noise(z).action; });
}

void Sac::loss(Graph& g) const {
  // The soft value of equation 3.
  const PolicyValue next = next_policy_value(g);
  train_critics(g, next.q_value - temperature(g) * next.log_prob);

  const PolicyValue now = policy_value(g);
  train_policy(g, now);
  anchor(g, now.q_value);
}

void Sac::anchor(Graph& g, const Value& q_value) const {
  if (critic_training_.warmup_steps == 0) return;
  const Space& action = g.agent().action;
  const auto centre = [&](At at) {
    return slice(g.network("policy", {stop_gradient(g.features(g.observation()))}, at), 0,
                 action.continuous_size() + action.total_choices());
  };
  anchor_policy(g, critic_training_, q_value, centre(At::current) - centre(At::target));
}

namespace {

const bool registered =
    register_built_in<Sac>("sac", "Soft actor-critic from replay, for a continuous or a Discrete action.");

}  // namespace
}  // namespace troupe
