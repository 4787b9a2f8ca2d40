#include "algorithms/parts/action_values.hpp"

#include <troupe/distributions.hpp>

namespace troupe {
namespace {

Value with_choices_one_hot(const Space& space, const Value& action) {
  if (space.total_choices() == 0) return action;
  std::vector<Value> parts;
  for (size_t i = 0; i < space.size(); ++i) {
    const size_t choices = space.choices()[i];
    parts.push_back(choices > 0 ? one_hot(slice(action, i), choices) : slice(action, i));
  }
  return concatenate(parts);
}

}  // namespace

void add_q_network(ModelSpec& model, const Config& config, CriticOptions critic, const std::string& name,
                   const Space& action) {
  // It has hidden layers even after a recurrent one, or it could not weigh an action against the state.
  if (!critic.hidden) critic.hidden = config.model.hidden;
  if (action.kind() == Space::Kind::discrete) {
    critic.add_critic(model, config, name, 0, action.total_choices());
  } else {
    critic.add_critic(model, config, name, action.continuous_size() + action.total_choices());
  }
}

Value critic_features(Graph& g, const Value& observation, At at) {
  return at == At::frozen ? stop_gradient(g.critic_features(observation))
                          : g.critic_features(observation, at);
}

Value policy_features(Graph& g, const Value& observation, At at) {
  const Value features = g.features(observation, at);
  return g.model().has_critic_encoder() ? features : stop_gradient(features);
}

std::vector<std::string> policy_parts() {
  return {"policy", ModelSpec::policy_encoder_part};
}

Value q_value(Graph& g, const std::string& name, const Value& observation, const Value& action, At at) {
  const Space& space = g.agent().action;
  const Value features = critic_features(g, observation, at);
  if (space.kind() == Space::Kind::discrete) return gather(g.network(name, {features}, at), action);
  return g.network(name, {features, with_choices_one_hot(space, action)}, at);
}

std::vector<std::string> critic_names(size_t count) {
  std::vector<std::string> names;
  for (size_t i = 1; i <= count; ++i) names.push_back(fmt::format("q{}", i));
  return names;
}

Value pooled_q(Graph& g, size_t count, const Value& observation, const Value& action, At at) {
  std::vector<Value> each;
  for (const std::string& name : critic_names(count))
    each.push_back(q_value(g, name, observation, action, at));
  return concatenate(each);
}

std::array<Value, 2> twin_q(Graph& g, const Value& observation, const Value& action, At at) {
  return {q_value(g, "q1", observation, action, at), q_value(g, "q2", observation, action, at)};
}

Value lower_q(Graph& g, const Value& observation, const Value& action, At at) {
  const auto [q1, q2] = twin_q(g, observation, action, at);
  return min(q1, q2);
}

Value replay_target(Graph& g, const Value& next_value) {
  return g.column(column::reward) + g.column(column::discount) * next_value;
}

Value project(Graph& g, const Value& probabilities, const Value& values, const std::vector<float>& support) {
  const Value atoms = g.constant(support);
  const Value later = slice(atoms, 1, support.size() - 1);
  const Value gaps = later - slice(atoms, 0, support.size() - 1);
  // What goes to each atom but the last, and to those before it.
  const Value so_far = ramp_sum(later, gaps, values, probabilities) / gaps;
  return max(concatenate({so_far, g.constant(1)}) - concatenate({g.constant(0), so_far}), 0);
}

void require_discrete_action(const Config& config, const AgentSpec& agent) {
  if (agent.action.kind() == Space::Kind::discrete) return;
  config.refuse("algorithm.name", "{} needs a Discrete action, and {} has {}; use ppo", config.algorithm_name,
                config.env.id, agent.action.describe());
}

Value epsilon_greedy(Graph& g, const Value& scores, const Value& epsilon) {
  const Value at_random = g.uniform(1) < epsilon;
  return best_allowed(where(at_random, g.uniform(scores.width()), scores), g.mask());
}

void set_q_learning_defaults(Defaults& d, const ReplayPlan& replay, const Recurrence& recurrence) {
  d.normalize_observations();
  set_replay_defaults(d, recurrence);
  set_update_ratio_for_many_copies(d);
  d.let_rate_fall(d.task.has_pictures() ? 2.5e-4 : 1e-3);
  const bool has_sequences_of_data = recurrence.active() && d.given("offline.path");
  if (has_sequences_of_data) recurrence.suit_data_set(d);
  // The steps that follow were taken for another goal, so hindsight learns from one at a time.
  if (replay.hindsight > 0 && !has_sequences_of_data && d.since(3)) d.set("algorithm.n_step", 1);
  if (d.task.image_side > 0) return set_image_defaults(d);
  // Layer norm keeps Q from running away where there are no data (Ball et al. 2023).
  d.set("model.layer_norm", true);
  if (!has_sequences_of_data) d.set("algorithm.n_step", replay.hindsight > 0 ? 1 : 5);
  d.set("algorithm.gamma", replay.hindsight > 0 ? 0.95 : 0.995);
  d.set("algorithm.batch_size", 128);
}

void set_importance_weight_defaults(Defaults& d, const ReplayPlan& replay) {
  if (!replay.prioritized() || (!d.task.env_steps && !d.since(3))) return;
  d.set_anew("replay.beta", fmt::format("[[0, 0.4], [{}, 1]]", d.task.env_steps.value_or(1'000'000)));
}

void set_epsilon_defaults(Defaults& d, int64_t parts) {
  const int64_t steps = d.task.env_steps.value_or(d.task.has_pictures() ? 5'000'000 : 400'000);
  const int64_t exploring =
      std::clamp<int64_t>(steps / parts, std::min<int64_t>(20'000, steps / 2 + 1), 1'000'000);
  d.set("algorithm.epsilon", fmt::format("[[0, {}], [{}, 0.01]]", d.task.pretrained ? 0.1 : 1, exploring));
}

}  // namespace troupe
