#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

/// For a Discrete action, equations 10 and 12 of Christodoulou (2019).
PolicyValue policy_value_at(Graph& g, const Value& observation, const std::optional<Value>& mask,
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

/// A target that a mask puts out of reach would raise the temperature without end.
Value entropy_to_keep(Graph& g, std::optional<double> given, double by_action) {
  const Space& action = g.agent().action;
  if (!is_discrete(g)) return g.constant(given.value_or(by_action * static_cast<double>(action.size())));
  const std::optional<Value> mask = g.mask();
  const Value most = mask ? log(max(sum(*mask), 1)) : g.constant(std::log(action.total_choices()));
  return given ? min(*given, 0.98 * most) : 0.3 * most;
}

}  // namespace

void SoftPolicyOptions::declare(Options& o) {
  o.add("algorithm.gamma", &replay.gamma, "The discount factor.").within(0, 1);
  o.add("algorithm.initial_temperature", &initial_temperature,
        "The initial entropy coefficient (alpha), which is then tuned.")
      .within(1e-12, 1e6);
  o.add("algorithm.target_entropy", &target_entropy,
        "The entropy that the temperature is tuned towards, with actions scaled to [-1, 1]. Without it, "
        "minus the action's size (half of that under xqc), or for a Discrete action 0.3 of the most that its "
        "mask allows.")
      .within(-1e6, 1e6);
  declare_reward_normalisation(o, normalize_rewards);
  optimiser.declare(o);
  critic_training.declare(o);
  o.add("algorithm.temperature_learning_rate", &temperature_rate,
        "The learning rate of the temperature. Without it, `learning_rate`.")
      .within(0, 10);
  targets.declare(o);
  critic.declare(o);
  recurrence.declare(o, replay);
  declare_squash(o, squash);
}

ModelSpec SoftPolicyOptions::model(const Config& config, const AgentSpec& agent, size_t critics,
                                   size_t quantiles) const {
  const Space& action = agent.action;
  const bool discrete = action.kind() == Space::Kind::discrete;
  if (!discrete) require_bounded_box(config, agent, "a Discrete action");
  // Version 1 has no defaults that follow the task, and so saves `true`.
  if (discrete && squash && config.version > 1 && config.given("model.squash"))
    config.refuse("model.squash", "\"model.squash\" is only for a Box action, not {}", action.describe());
  ModelSpec model = start_model_for_critics(config, agent, recurrence);
  add_head(model, config, "policy", discrete ? action.total_choices() : 2 * action.size(), 0.01F);
  model.greedy = {.network = "policy", .squashed = squash && !discrete};
  model.end_acting_part();
  for (const std::string& name : critic_names(critics)) {
    quantiles > 0 ? critic.add_critic(model, config, name, action.size(), quantiles)
                  : add_q_network(model, config, critic, name, action);
  }
  add_temperature(model);
  return model;
}

void SoftPolicyOptions::add_temperature(ModelSpec& model) const {
  model.add_tensor("log_temperature", {1}, {.constant = static_cast<float>(std::log(initial_temperature))});
}

Training SoftPolicyOptions::training(size_t critics) const {
  std::vector groups =
      critic_training.split({.optimiser = optimiser, .targets = targets}, critic_names(critics));
  if (critic_training.warmup_steps > 0 || policy_delay > 1) {
    ParameterGroup own = groups[0];
    own.name = "policy";
    own.parts = policy_parts();
    own.period = policy_delay;
    // Its target network never moves, and so keeps its first weights.
    own.targets = {.period = INT64_MAX};
    groups.push_back(std::move(own));
  }
  if (temperature_rate || policy_delay > 1) {
    ParameterGroup own = groups[0];
    own.name = "temperature";
    own.parts = {"log_temperature"};
    own.period = policy_delay;
    own.optimiser.learning_rate = temperature_rate.value_or(optimiser.learning_rate);
    groups.push_back(std::move(own));
  }
  return {.groups = std::move(groups), .replay = &replay, .normalize_rewards = normalize_rewards};
}

/// Haarnoja et al. (2018): equation 9 for the policy, and 18 for the temperature, which is tuned by its log.
void SoftPolicyOptions::train_policy(Graph& g, const PolicyValue& policy_value) const {
  const auto& [log_prob, q_value] = policy_value;
  const Value policy_loss = mean(temperature(g) * log_prob - q_value);
  g.minimise(policy_loss);
  g.minimise(-g.parameter("log_temperature") *
             mean(stop_gradient(log_prob) + entropy_to_keep(g, target_entropy, entropy_by_action)));
  g.report("policy_loss", policy_loss);
  g.report("entropy", -log_prob);
  g.report("temperature", temperature(g));
}

void SoftPolicyOptions::anchor(Graph& g, const Value& q_value) const {
  if (critic_training.warmup_steps == 0) return;
  const Space& action = g.agent().action;
  const auto centre = [&](At at) {
    const Value features =
        policy_features(g, g.observation(), g.model().has_critic_encoder() ? at : At::current);
    return slice(g.network("policy", {features}, at), 0, action.continuous_size() + action.total_choices());
  };
  anchor_policy(g, critic_training, q_value, centre(At::current) - centre(At::target));
}

/// Their equation 5.
void SoftPolicyOptions::train_twin_critics(Graph& g, const Value& next_value) const {
  const Value target = replay_target(g, next_value);
  const auto [q1, q2] = twin_q(g, g.observation(), g.action(), At::current);
  const Value q_loss = 0.5 * mean(importance_weight(g, replay) * (square(q1 - target) + square(q2 - target)));
  g.minimise(q_loss);
  g.prioritise(0.5 * (abs(q1 - target) + abs(q2 - target)));
  g.report("q_loss", q_loss);
  g.report("q_mean", 0.5 * (q1 + q2));
}

Value policy_outputs(Graph& g, const Value& observation, At at) {
  return g.network("policy", {policy_features(g, observation, at)}, at,
                   at == At::current ? NetworkMode::usual : NetworkMode::acting);
}

SquashedGaussian policy_at(Graph& g, const Value& observation, At at) {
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

Value temperature(Graph& g) {
  return exp(g.parameter("log_temperature", At::frozen));
}

Value greedy_action(Graph& g) {
  const Value outputs = policy_outputs(g, g.observation(), At::current);
  if (is_discrete(g)) return Categorical(outputs, g.mask()).mode();
  if (g.model().greedy.squashed) return SquashedGaussian(outputs).mode();
  return clamp(slice(outputs, 0, g.agent().action.size()), -1, 1);
}

void SoftActorCritic::set_defaults(Config& config) const {
  config.model.activation = "relu";
  config.workers.envs = 1;
}

void SoftActorCritic::declare(Options& o) {
  declare_fragment_steps(o, fragment_steps_);
  options_.declare(o);
  exploration_.declare(o);
  options_.replay.declare(o);
  demonstrations_.declare_as_demonstrations(o);
}

DataPlan SoftActorCritic::plan(const Config& config) const {
  return replay_plan(options_.replay, fragment_steps_, config.workers.sample_async, demonstrations_);
}

Value SoftActorCritic::act(Graph& g, bool explore) const {
  if (!explore) return greedy_action(g);
  if (is_discrete(g)) {
    const Value logits = policy_outputs(g, g.observation(), At::current);
    const Value warmed = where(exploration_.warming_up(g), 0, logits);
    return Categorical(warmed, g.mask()).sample(g).action;
  }
  const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
  return exploration_.act(g, [&](const Value& z) { return policy.with_noise(z).action; });
}

PolicyValue policy_value(Graph& g) {
  const Value observation = g.observation();
  return policy_value_at(g, observation, g.mask(), At::current, At::frozen);
}

PolicyValue next_policy_value(Graph& g) {
  const Value observation = g.next_observation();
  return policy_value_at(g, observation, g.next_mask(), At::frozen, At::target);
}

void explain_twin_critics(Graph& g) {
  if (is_discrete(g)) {
    const Categorical policy(policy_outputs(g, g.observation(), At::current), g.mask());
    g.define("probabilities", exp(policy.log_probs()));
  }
  g.define("value", lower_q(g, g.observation(), greedy_action(g), At::current));
}

}  // namespace troupe
