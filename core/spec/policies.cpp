// Which agents play which policies, on which sides, and what each policy's model and settings are.
#include <algorithm>

#include "core/model/encoder.hpp"
#include "core/spec/run_spec.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : pattern == name;
}

const std::string& own_policy_name(const AgentSpec& agent) {
  return agent.kind.empty() ? agent.name : agent.kind;
}

/// Leaves the observation's large choices as indices, if the algorithm's model then embeds them.
ModelSpec model_with_embeddings(const Config& config, AgentSpec& agent) {
  const size_t largest = config.model.largest_one_hot;
  const auto is_large = [&](size_t choices) { return choices > largest; };
  if (config.model.torch.empty() && config.model.custom.empty() &&
      std::ranges::any_of(agent.observation.choices(), is_large)) {
    AgentSpec embedding = agent;
    embedding.observation = agent.observation.one_hot_up_to(largest);
    if (ModelSpec model = config.algorithm->model(config, embedding); model.trunk().embeds_choices) {
      agent = std::move(embedding);
      return model;
    }
  }
  return config.algorithm->model(config, agent);
}

/// Refuses settings for sets and embeddings where there are none.
void check_effects(const Config& config, std::span<const PolicySpec> policies) {
  const bool has_sets =
      std::ranges::any_of(policies, [](const PolicySpec& one) { return one.agent.observation.has_sets(); });
  const bool embeds = std::ranges::any_of(
      policies, [](const PolicySpec& one) { return one.agent.observation.largest_one_hot() < SIZE_MAX; });
  for (const auto& [key, has_effect] : {std::pair("env.max_entities", has_sets),
                                        {"model.sets", has_sets},
                                        {"model.set_width", has_sets},
                                        {"model.embedding", embeds}}) {
    if (has_effect || !config.given(key) || config.is_untouched(key)) continue;
    config.refuse(key, "{} has no effect on the observation {}; remove it", in_quotes(key),
                  policies[0].agent.observation.describe());
  }
}

}  // namespace

void RunSpec::assign_policies() {
  const Config& config = *config_;
  constexpr size_t nobody = SIZE_MAX;
  policy_of_agent.assign(env.agents.size(), nobody);
  std::vector<std::string> names;
  names.reserve(env.agents.size());
  for (const AgentSpec& agent : env.agents) names.push_back(agent.name);

  const auto assign = [&](size_t agent, size_t index, const std::string& key) {
    PolicySpec& policy = policies[index];
    AgentSpec joining = env.agents[agent];
    joining.action =
        joining.action.flattened().narrowed_to(static_cast<float>(config.env.action_scale.value_or(0)));
    if (policy_of_agent[agent] != nobody) {
      config.refuse(key, "the agent {} already plays the policy {}", in_quotes(joining.name),
                    in_quotes(policies[policy_of_agent[agent]].name));
    }
    if (policy.agents.empty()) policy.agent = joining;
    if (joining.observation != policy.agent.observation || joining.action != policy.agent.action ||
        joining.masked != policy.agent.masked) {
      config.refuse(key, "{} and {} have different spaces, so they cannot share a policy",
                    in_quotes(policy.agent.name), in_quotes(joining.name));
    }
    policy.agents.push_back(agent);
    policy_of_agent[agent] = index;
  };

  const auto in_league = [&](const std::string& policy) {
    return config.league.enabled && policy == config.league.policy;
  };
  for (const Config::PolicyEntry& entry : config.policies) {
    const std::string table = "policies." + entry.name;
    const std::string key = table + ".agents";
    policies.emplace_back().name = entry.name;
    policies.back().frozen = entry.frozen;
    for (size_t agent = 0; agent < names.size() && entry.agents.empty(); ++agent) {
      if (own_policy_name(env.agents[agent]) == entry.name) assign(agent, policies.size() - 1, table);
    }
    if (entry.agents.empty() && policies.back().agents.empty() && !in_league(entry.name))
      config.refuse(table, "{} must name some of {}", in_quotes(key), quoted_list(names));
    for (const std::string& pattern : entry.agents) {
      const size_t before = policies.back().agents.size();
      for (size_t agent = 0; agent < names.size(); ++agent) {
        if (matches(pattern, names[agent])) assign(agent, policies.size() - 1, key);
      }
      if (policies.back().agents.size() > before) continue;
      config.refuse(key, "{} has no agent {}; it has {}", config.env.id, in_quotes(pattern),
                    quoted_list(names));
    }
  }
  for (size_t agent = 0; agent < names.size(); ++agent) {
    if (policy_of_agent[agent] != nobody) continue;
    const std::string& name =
        config.league.enabled ? config.league.policy : own_policy_name(env.agents[agent]);
    if (!in_league(name) && std::ranges::count(config.policies, name, &Config::PolicyEntry::name) > 0) {
      config.refuse("policies", "the agent {} gets a policy of its own name, which is taken",
                    in_quotes(names[agent]));
    }
    auto own = std::ranges::find(policies, name, &PolicySpec::name);
    if (own == policies.end()) (own = policies.emplace(own))->name = name;
    assign(agent, static_cast<size_t>(own - policies.begin()), "env.id");
  }
  if (std::ranges::all_of(policies, &PolicySpec::frozen)) {
    config.refuse("policies", "every policy is frozen, so there is nothing to train");
  }
}

void RunSpec::choose_sides() {
  const Config& config = *config_;
  if (!config.league.enabled) return;
  const auto found = std::ranges::find(policies, config.league.policy, &PolicySpec::name);
  if (found == policies.end() || found->agents.empty() || found->frozen) {
    config.refuse("league.policy", "the league's policy {} {}", in_quotes(config.league.policy),
                  found != policies.end() && found->frozen
                      ? "is frozen"
                      : "has no agents, since [policies] gives them all to others");
  }
  LeagueSpec& own = league.emplace(LeagueSpec{static_cast<size_t>(found - policies.begin()), {}});
  const std::vector<std::string>& teams = config.league.teams;
  own.sides.resize(teams.size());
  for (const size_t agent : found->agents) {
    const std::string& name = env.agents[agent].name;
    const auto has_it = [&](const std::string& team) { return matches(team, name); };
    if (teams.empty()) {
      own.sides.push_back({agent});
    } else if (const auto count = std::ranges::count_if(teams, has_it); count != 1) {
      config.refuse("league.teams", "the agent {} is in {} teams, and must be in one", in_quotes(name),
                    count);
    } else {
      own.sides[static_cast<size_t>(std::ranges::find_if(teams, has_it) - teams.begin())].push_back(agent);
    }
  }
  for (size_t i = 0; i < teams.size(); ++i) {
    if (own.sides[i].empty())
      config.refuse("league.teams", "no agent of the league's policy is in the team {}", in_quotes(teams[i]));
  }
  if (own.sides.size() < 2)
    config.refuse("league", "a league needs two sides or more, and {} has one", config.env.id);
  if (config.env.copies > 1)
    config.refuse("env.copies", "a league plays one game in each environment; raise workers.envs instead");
  if (config.algorithm->offline())
    config.refuse("league", "{} plays no episodes, so it can have no league", config.algorithm_name);
  if (config.stop.no_improvement || config.stop.evaluation_return) {
    config.refuse(
        config.stop.no_improvement ? "stop.no_improvement" : "stop.evaluation_return",
        "in an evaluation a league's policy plays itself, which says nothing of its strength; remove this");
  }
}

void RunSpec::size_global_state() {
  if (!algorithm().has_central_critic()) return;
  constexpr const char* key = "model.central_critic";
  constexpr size_t most_numbers = 16'384;
  const Config& config = *config_;
  if (env.state_size == 0 && env.agents.size() == 1) {
    config.refuse(key,
                  "{} has one agent and no state(), so a central critic would see nothing more; remove it",
                  config.env.id);
  }
  size_t numbers = env.state_size;
  for (size_t i = 0; env.state_size == 0 && i < env.agents.size(); ++i)
    numbers += Encoder(env.agents[i].observation).width();
  if (numbers > most_numbers) {
    config.refuse(
        key, "a central critic takes at most {} numbers, and {} {}; give the environment a smaller state()",
        most_numbers, env.state_size > 0 ? "the state has" : "the agents' observations have", numbers);
  }
  for (PolicySpec& policy : policies) policy.agent.global_state_size = numbers + policy.agents.size();
}

void RunSpec::make_models() {
  own_configs_.resize(policies.size());
  for (size_t p = 0; p < policies.size(); ++p) {
    PolicySpec& policy = policies[p];
    // A policy's config is a copy, which needs the encoder that the run's has by then.
    const auto own_config = [&] { return p < config_->policies.size() ? config_->of_policy(p) : nullptr; };
    const std::unique_ptr<Config> early = own_config();
    const Config& seeing = early ? *early : *config_;
    check_inputs(seeing, p);
    const Space seen =
        keys_seen(seeing, "model.policy_inputs", seeing.model.policy_inputs, policy.agent.observation);
    if (!config_->model.torch.empty() && seen.has_sets())
      config_->refuse("model.torch",
                      "a module cannot take a Sequence; remove model.torch, or pad it into a Box");
    if (!config_->model.torch.empty()) need_encoder(*config_, seen);
    own_configs_[p] = own_config();
    const Config& own = config(p);
    const Space& observation = policy.agent.observation;
    if (own_configs_[p]) {
      check_convolutions(
          own, !observation.images().empty() || own.model.conv_channels == config_->model.conv_channels);
      if (own.given("model.normalize_observations") && own.model.normalize_observations &&
          ObservationLayout(observation).vector_size() == 0)
        own.refuse("model.normalize_observations", "images are not normalised; remove this");
    }
    policy.model = model_with_embeddings(own, policy.agent);
    if (!own.model.torch.empty() && !policy.model.has_torch_encoder)
      own.refuse("model.torch", "{} builds its model without an encoder; remove this", own.algorithm_name);
    if (seen.size() < observation.size() && !policy.model.policy_view && own.given("model.policy_inputs"))
      own.refuse("model.policy_inputs", "{} builds its model on the whole observation; remove this",
                 own.algorithm_name);
    policy.normalizes = own.model.normalize_observations && ObservationLayout(observation).vector_size() > 0;
  }
  check_effects(*config_, policies);
}

}  // namespace troupe
