#include "algorithms/networks/actor_critic.hpp"

namespace troupe {
namespace {

Value outputs_of(Graph& g, const std::string& network, const std::optional<Value>& observation) {
  return g.network(network, {g.features(observation ? *observation : g.observation())});
}

}  // namespace

void ActorCriticOptions::declare(Options& o) {
  o.add("model.shared", &shared, "One network gives both the policy and the value, in place of two.");
  critic.declare(o, &shared);
  o.add("model.initial_log_std", &initial_log_std,
        "The log of a continuous action's first standard deviation, in half-widths of its range.")
      .within(-10, 10);
  declare_squash(o, squash);
}

ModelSpec ActorCriticOptions::model(const Config& config, const AgentSpec& agent) const {
  ModelSpec model = start_model(config, agent, recurrence);
  add_head(model, config, "policy", distribution_outputs(agent.action) + (shared ? 1 : 0), 0.01F);
  if (agent.action.continuous_size() > 0) {
    model.add_tensor("log_std", {agent.action.continuous_size()},
                     {.constant = static_cast<float>(initial_log_std)});
  } else if (initial_log_std != 0 && config.given("model.initial_log_std")) {
    config.refuse("model.initial_log_std", "\"model.initial_log_std\" has no effect on {}; remove it",
                  agent.action.describe());
  }
  if (squash && agent.action.total_choices() > 0)
    config.refuse("model.squash", "\"model.squash\" is only for a Box action, not {}",
                  agent.action.describe());
  model.greedy = {.network = "policy", .squashed = squash};
  model.end_acting_part();
  model.critic_state_size = agent.global_state_size;
  if (has_value && !shared) critic.add_critic(model, config, "critic");
  if (central_critic && shared)
    config.refuse("model.central_critic",
                  "a central critic is a network of its own; set model.shared = false");
  return model;
}

ProductDistribution action_distribution(Graph& g, const std::optional<Value>& observation) {
  const Space& action = g.agent().action;
  const Value outputs = outputs_of(g, "policy", observation);
  if (outputs.width() < distribution_outputs(action)) {
    fail("the network \"policy\" has {} outputs, and the action {} needs {}", outputs.width(),
         action.describe(), distribution_outputs(action));
  }
  ProductDistribution distribution;
  const std::optional<Value> mask = g.mask();
  const std::span<const size_t> choices = action.choices();
  size_t flags = 0;
  size_t means = 0;
  for (size_t i = 0; i < choices.size();) {
    if (const size_t count = choices[i]; count > 0) {
      distribution.add(
          Categorical(slice(outputs, flags + means, count), mask ? slice(*mask, flags, count) : mask));
      flags += count;
      ++i;
      continue;
    }
    const size_t first = i;
    while (i < choices.size() && choices[i] == 0) ++i;
    const Value centre = slice(outputs, flags + means, i - first);
    distribution.add(Gaussian(g.model().greedy.squashed ? tanh(centre) : centre,
                              slice(g.parameter("log_std"), means, i - first)));
    means += i - first;
  }
  return distribution;
}

StandardisedColumn critic_state() {
  return {ModelSpec::critic_state_column,
          [](const Batch& trajectory, const Space&) { return trajectory[column::global_state]; }};
}

Value critic_value(Graph& g, const std::string& network, const std::optional<Value>& observation) {
  return g.network(network, {g.critic_features(observation ? *observation : g.observation())});
}

Value state_value(Graph& g, const std::optional<Value>& observation) {
  if (g.model().find_network("critic")) return critic_value(g, "critic", observation);
  return slice(outputs_of(g, "policy", observation), distribution_outputs(g.agent().action));
}

Value sample_action(Graph& g, bool explore) {
  const ProductDistribution policy = action_distribution(g);
  const auto [action, log_prob] =
      explore ? policy.sample(g) : Distribution::Sample{policy.mode(), policy.log_prob(policy.mode())};
  g.define(column::log_prob, log_prob);
  return action;
}

void explain_value(Graph& g) {
  std::vector<Value> probabilities;
  const std::optional<Value> mask = g.mask();
  size_t flags = 0, first = 0;
  for (const size_t count : g.agent().action.choices()) {
    if (count > 0) {
      const Categorical part(slice(outputs_of(g, "policy", {}), first, count),
                             mask ? slice(*mask, flags, count) : mask);
      probabilities.push_back(exp(part.log_probs()));
    }
    flags += count;
    first += std::max<size_t>(count, 1);
  }
  if (!probabilities.empty()) g.define("probabilities", concatenate(probabilities));
  if (g.model().find_network("critic") ||
      g.model().network("policy").outputs() > distribution_outputs(g.agent().action))
    g.define("value", state_value(g));
}

size_t distribution_outputs(const Space& action) {
  return action.continuous_size() + action.total_choices();
}

}  // namespace troupe
