// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft actor-critic algorithms and
// applications").

#include "algorithms/sac.hpp"

namespace troupe {

void SoftActorCritic::declare(Options& o) {
  o.add("algorithm.gamma", &replay_.gamma, "The discount.").within(0, 1);
  o.add("algorithm.initial_temperature", &initial_temperature_,
        "The weight of the entropy at first. It is then tuned.")
      .within(1e-12, 1e6);
  o.add("algorithm.target_entropy", &target_entropy_,
        "What the tuning aims for, with actions scaled to [-1, 1]. Without it, minus the action's size.")
      .within(-1e6, 1e6);
  optimiser_.declare(o);
  critic_training_.declare(o);
  o.add("algorithm.temperature_learning_rate", &temperature_rate_,
        "A rate for the temperature. Without it, `learning_rate`.")
      .within(0, 10);
  targets_.declare(o);
  critic_.declare(o);
  declare_squash(o, squash_);
}

ModelSpec SoftActorCritic::model(const Config& config, const AgentSpec& agent) const {
  const Space& action = agent.action;
  bool bounded = action.kind() == Space::Kind::box;
  for (size_t i = 0; i < action.size(); ++i)
    bounded = bounded && std::isfinite(action.high()[i] - action.low()[i]);
  if (!bounded) {
    config.refuse("algorithm.name", "{} needs a Box action with finite bounds, and that of {} is {}",
                  config.algorithm_name, config.env.id,
                  action.kind() == Space::Kind::box ? "unbounded" : action.describe());
  }
  ModelSpec model = start_model(config, agent);
  add_head(model, config, "policy", 2 * action.size(), 0.01F);
  model.greedy = {.network = "policy", .squashed = squash_};
  model.end_acting_part();
  for (const char* name : {"q1", "q2"}) critic_.add_critic(model, config, name, action.size());
  model.add_tensor("log_temperature", {1}, {.constant = static_cast<float>(std::log(initial_temperature_))});
  return model;
}

SquashedGaussian SoftActorCritic::policy_at(Graph& g, const Value& observation, At at) {
  const Value outputs = g.network("policy", {stop_gradient(g.features(observation, at))}, at);
  if (g.model().greedy.squashed) return SquashedGaussian(outputs);
  // The outputs are the action itself, so the mean is their inverse tanh. The gradient passes straight
  // through.
  const size_t size = g.agent().action.size();
  const Value action = slice(outputs, 0, size);
  const Value inside = clamp(action, -0.995, 0.995);
  const Value centre = action + stop_gradient(0.5 * log((1 + inside) / (1 - inside)) - action);
  return SquashedGaussian(concatenate({centre, slice(outputs, size, size)}));
}

std::array<Value, 2> SoftActorCritic::critics(Graph& g, const Value& observation, const Value& action,
                                              At at) {
  // Frozen critics take the features that the trained ones do, so that the trunk runs once.
  const Value features =
      at == At::frozen ? stop_gradient(g.features(observation)) : g.features(observation, at);
  return {g.network("q1", {features, action}, at), g.network("q2", {features, action}, at)};
}

Value SoftActorCritic::lower_q(Graph& g, const Value& observation, const Value& action, At at) {
  const auto [q1, q2] = critics(g, observation, action, at);
  return min(q1, q2);
}

Value SoftActorCritic::temperature(Graph& g) {
  return exp(g.parameter("log_temperature", At::frozen));
}

Value SoftActorCritic::act(Graph& g, bool explore) const {
  const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
  if (explore) return policy.sample(g).action;
  return squash_ ? policy.mode()
                 : clamp(slice(g.network("policy", {stop_gradient(g.features(g.observation()))}), 0,
                               policy.size()),
                         -1, 1);
}

Training SoftActorCritic::training() const {
  std::vector groups = critic_training_.split({.optimiser = optimiser_, .targets = targets_}, {"q1", "q2"});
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
  return {.groups = std::move(groups), .replay = &replay_};
}

/// Equation 5, for each critic.
void SoftActorCritic::train_critics(Graph& g, const Value& next_value) const {
  const Value target = g.column(column::reward) + g.column(column::discount) * next_value;
  const auto [q1, q2] = critics(g, g.observation(), g.action(), At::current);
  const Value q_loss =
      0.5 * mean(importance_weight(g, replay_) * (square(q1 - target) + square(q2 - target)));
  g.minimise(q_loss);
  g.prioritise(0.5 * (abs(q1 - target) + abs(q2 - target)));
  g.report("q_loss", q_loss);
  g.report("q_mean", 0.5 * (q1 + q2));
}

/// Equation 9 for the policy, and equation 18 for the temperature, which is tuned by its log.
void SoftActorCritic::train_policy(Graph& g, const Value& log_prob, const Value& worth) const {
  const double target_entropy = target_entropy_.value_or(-static_cast<double>(g.agent().action.size()));
  const Value policy_loss = mean(temperature(g) * log_prob - worth);
  g.minimise(policy_loss);
  g.minimise(-g.parameter("log_temperature") * mean(stop_gradient(log_prob) + target_entropy));
  g.report("policy_loss", policy_loss);
  g.report("entropy", -log_prob);
  g.report("temperature", temperature(g));
}

namespace {

class Sac final : public SoftActorCritic {
 public:
  Sac() { replay_.updates_per_step = 1; }

  void set_defaults(Config& config) const override {
    SoftActorCritic::set_defaults(config);
    config.workers.envs = 1;
  }

  void declare(Options& options) override {
    declare_fragment_steps(options, fragment_steps_);
    SoftActorCritic::declare(options);
    options
        .add("algorithm.noise", &noise_,
             "What workers explore with: fresh noise at each step, or noise that is correlated over time.")
        .one_of({"white", "pink"});
    options.add(
        "algorithm.random_warmup", &random_warmup_,
        "Until the first update, actions are spread over their whole range, whatever the policy says.");
    replay_.declare(options);
    demonstrations_.declare_as_demonstrations(options);
  }

  void suit(Defaults& d) const override {
    d.normalize_observations();
    suit_replay(d);
    d.set("algorithm.noise", "'pink'");
    if (d.task.image_side > 0) {
      suit_images(d);
    } else if (d.task.numbers + d.task.continuous_actions > 8) {
      d.set("model.hidden", "[256, 256]");
      d.set("algorithm.batch_size", 256);
      if (!d.ends_before(50'000)) d.set("algorithm.warmup_steps", 5000);
    }
    // It keeps Q in bounds for the actions that demonstrations never take (Ball et al. 2023).
    if (d.given("offline.path")) d.set("model.layer_norm", true);
    if (d.task.pretrained) d.set("algorithm.random_warmup", false);
  }

  /// Pink noise is Eberhard et al.'s (2023). Its tanh is near enough to uniform.
  Value act(Graph& g, bool explore) const override {
    if (!explore) return SoftActorCritic::act(g, false);
    const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
    const Value untrained =
        g.scheduled([this](const Clock& clock) { return random_warmup_ && clock.updates == 0 ? 1 : 0; });
    if (noise_ == "pink") {
      const Value z = g.pink(policy.size());
      return where(untrained, tanh(0.85 * z), policy.with_noise(z).action);
    }
    const Value at_random = 2 * g.uniform(policy.size()) - 1;
    return where(untrained, at_random, policy.sample(g).action);
  }

  DataPlan plan(const Config& config) const override {
    return replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
  }

  void loss(Graph& g) const override {
    // The soft value of equation 3, from one action.
    const Value next = g.next_observation();
    const auto [next_action, next_log_prob] = policy_at(g, next, At::frozen).sample(g);
    train_critics(g, lower_q(g, next, next_action, At::target) - temperature(g) * next_log_prob);

    const auto [action, log_prob] = policy_at(g, g.observation(), At::current).sample(g);
    const Value worth = lower_q(g, g.observation(), action, At::frozen);
    train_policy(g, log_prob, worth);
    if (critic_training_.warmup_steps > 0) anchor(g, worth);
  }

 private:
  /// A critic that has seen only one policy's actions is wrong about all others. So the policy is held near
  /// its first weights, in proportion to Q as in TD3+BC (Fujimoto and Gu 2021), and then let go.
  void anchor(Graph& g, const Value& worth) const {
    const Value weight = g.scheduled([this](const Clock& clock) {
      const double warmups =
          static_cast<double>(clock.env_steps) / static_cast<double>(critic_training_.warmup_steps);
      return warmups < 5 ? 10 * std::pow(0.15, warmups - 1) : 0;
    });
    const auto centre = [&](At at) {
      return slice(g.network("policy", {stop_gradient(g.features(g.observation()))}, at), 0,
                   g.agent().action.size());
    };
    const Value gap = centre(At::current) - centre(At::target);
    g.minimise(mean(weight * stop_gradient(abs(worth)) * average(square(gap))));
  }

  size_t fragment_steps_ = 8;
  std::string noise_ = "white";
  bool random_warmup_ = true;
  OfflinePlan demonstrations_;
};

const bool registered =
    register_algorithm<Sac>("sac", "Soft actor-critic from replay, for continuous actions.");

}  // namespace
}  // namespace troupe
