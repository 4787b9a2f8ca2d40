#include "algorithms/parts/continuous_control.hpp"

#include <cmath>

#include "algorithms/parts/action_values.hpp"

namespace troupe {

void require_bounded_box(const Config& config, const AgentSpec& agent, std::string_view also) {
  const Space& action = agent.action;
  bool bounded = action.kind() == Space::Kind::box;
  for (size_t i = 0; i < action.size(); ++i) bounded = bounded && action.has_range(i);
  if (bounded) return;
  config.refuse("algorithm.name", "{} needs {}a Box action with finite bounds, and that of {} is {}",
                config.algorithm_name, also.empty() ? "" : fmt::format("{} or ", also), config.env.id,
                action.kind() == Space::Kind::box
                    ? "unbounded; set env.action_scale to the size of a useful action"
                    : action.describe());
}

void set_off_policy_defaults(Defaults& d, const ReplayPlan& replay, const Recurrence& recurrence) {
  d.normalize_observations();
  set_replay_defaults(d, recurrence);
  set_reward_normalisation_defaults(d);
  if (d.since(3)) set_importance_weight_defaults(d, replay);
  d.divide_round({.envs = 1, .fragment_steps = 8, .shortest = 1});
  if (d.given("offline.path")) {
    // There is something to learn from at once, and longer returns carry its rewards back sooner (Vecerik et
    // al. 2017).
    d.set("algorithm.warmup_steps", 100);
    const bool has_other_goals = replay.hindsight > 0 && d.since(3);
    recurrence.active() ? recurrence.suit_data_set(d) : d.set("algorithm.n_step", has_other_goals ? 1 : 3);
  } else if (d.since(3) && !d.task.pretrained) {
    // In their own unit even small costs of acting soon calm the policy, so a rare reward must be found
    // before.
    d.set("algorithm.warmup_steps",
          std::clamp<int64_t>(d.task.env_steps.value_or(INT64_MAX) / 10, 1000, 5000));
  }
  if (d.task.pretrained) d.set("algorithm.random_warmup", false);
  set_update_ratio_for_many_copies(d);
}

void set_continuous_control_defaults(Defaults& d, const ReplayPlan& replay, const Recurrence& recurrence) {
  set_off_policy_defaults(d, replay, recurrence);
  d.set("algorithm.noise", "'pink'");
  if (d.task.image_side > 0) {
    set_image_defaults(d);
  } else if (!d.task.is_small()) {
    d.set("model.hidden", "[256, 256]");
    d.set("algorithm.batch_size", 256);
    if (!d.ends_before(50'000) && !d.given("offline.path")) d.set("algorithm.warmup_steps", 5000);
  }
  // It keeps Q in bounds for the actions that demonstrations never take (Ball et al. 2023).
  if (d.given("offline.path")) d.set("model.layer_norm", true);
}

void declare_policy_delay(Options& o, int64_t& delay) {
  o.add("algorithm.policy_delay", &delay, "The policy takes a step in one update of this many.")
      .within(1, 1000);
}

void Exploration::declare(Options& o) {
  o.add("algorithm.noise", &noise,
        "The exploration noise: independent at each step, or correlated over time.")
      .one_of({"white", "pink"});
  o.add("algorithm.random_warmup", &random_warmup,
        "Until the first update, actions are spread over their whole range, whatever the policy says.");
}

Value Exploration::warming_up(Graph& g) const {
  return g.scheduled([this](const Clock& clock) { return random_warmup && clock.updates == 0 ? 1 : 0; });
}

/// Pink noise is Eberhard et al.'s (2023). Its tanh is near enough to uniform.
Value Exploration::act(Graph& g, const std::function<Value(const Value&)>& perturbed) const {
  const size_t size = g.agent().action.size();
  const Value untrained = warming_up(g);
  if (noise == "pink") {
    const Value z = g.pink(size);
    return where(untrained, tanh(0.85 * z), perturbed(z));
  }
  const Value at_random = 2 * g.uniform(size) - 1;
  return where(untrained, at_random, perturbed(g.normal(size)));
}

void anchor_policy(Graph& g, const CriticTraining& critic, const Value& q_value, const Value& gap) {
  const Value weight = g.scheduled([steps = static_cast<double>(critic.warmup_steps)](const Clock& clock) {
    const double warmups = static_cast<double>(clock.env_steps) / steps;
    return warmups < 5 ? 10 * std::pow(0.15, warmups - 1) : 0;
  });
  g.minimise(mean(weight * stop_gradient(abs(q_value)) * average(square(gap))));
}

}  // namespace troupe
