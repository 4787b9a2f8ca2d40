#include "core/learning/run_spec.hpp"

#include <algorithm>

#include "core/envs/copies.hpp"

namespace troupe {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : pattern == name;
}

}  // namespace

std::shared_ptr<const RunSpec> RunSpec::resolve(std::unique_ptr<Config> config) {
  auto spec = std::make_shared<RunSpec>();
  spec->config_ = std::move(config);
  spec->read_env();
  spec->assign_policies();
  for (PolicySpec& policy : spec->policies)
    policy.model = spec->algorithm().model(spec->config(), policy.agent);
  spec->choose_backend();
  spec->plan = spec->algorithm().plan(spec->config());
  spec->check_plan();
  return spec;
}

std::unique_ptr<Env> RunSpec::make_env() const {
  return troupe::make_env(*config_->env.factory, config_->env.copies);
}

void RunSpec::read_env() {
  Config& config = *config_;
  try {
    env = make_env()->spec();
  } catch (const std::exception& error) {
    config.refuse("env.id", "cannot make {}: {}", config.env.id, error.what());
  }
  if (env.agents.empty()) config.refuse("env.id", "{} has no agents", config.env.id);
  if (config.env.time_limit) env.time_limit = *config.env.time_limit;
  if (env.time_limit > 0) config.env.time_limit = env.time_limit;
  for (const AgentSpec& agent : env.agents) {
    if (agent.masked && agent.action.kind() == Space::Kind::box) {
      config.refuse("env.id", "{} masks the continuous actions of {}", config.env.id, in_quotes(agent.name));
    }
  }
}

void RunSpec::assign_policies() {
  const Config& config = *config_;
  constexpr size_t nobody = SIZE_MAX;
  policy_of_agent.assign(env.agents.size(), nobody);
  std::vector<std::string> names;
  for (const AgentSpec& agent : env.agents) names.push_back(agent.name);

  const auto assign = [&](size_t agent, const std::string& key) {
    PolicySpec& policy = policies.back();
    const AgentSpec& joining = env.agents[agent];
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
    policy_of_agent[agent] = policies.size() - 1;
  };

  for (const Config::PolicyEntry& entry : config.policies) {
    const std::string table = "policies." + entry.name;
    const std::string key = table + ".agents";
    if (entry.agents.empty())
      config.refuse(table, "{} must name some of {}", in_quotes(key), quoted_list(names));
    policies.emplace_back().name = entry.name;
    policies.back().frozen = entry.frozen;
    for (const std::string& pattern : entry.agents) {
      const size_t before = policies.back().agents.size();
      for (size_t agent = 0; agent < names.size(); ++agent) {
        if (matches(pattern, names[agent])) assign(agent, key);
      }
      if (policies.back().agents.size() > before) continue;
      config.refuse(key, "{} has no agent {}; it has {}", config.env.id, in_quotes(pattern),
                    quoted_list(names));
    }
  }
  for (size_t agent = 0; agent < names.size(); ++agent) {
    if (policy_of_agent[agent] != nobody) continue;
    if (std::ranges::find(policies, names[agent], &PolicySpec::name) != policies.end()) {
      config.refuse("policies", "the agent {} gets a policy of its own name, which is taken",
                    in_quotes(names[agent]));
    }
    policies.emplace_back().name = names[agent];
    assign(agent, "env.id");
  }
  if (std::ranges::all_of(policies, &PolicySpec::frozen)) {
    config.refuse("policies", "every policy is frozen, so there is nothing to train");
  }
}

void RunSpec::choose_backend() {
  Config& config = *config_;
  if (config.learners.device != std::vector<std::string>{"cpu"}) {
    config.refuse("learners.device", "\"learners.device\" must be \"cpu\"");
  }
  const bool can_fuse = std::ranges::all_of(
      policies, [&](const PolicySpec& policy) { return algorithm().has_fused_path(policy.model); });
  if (config.model.backend == "fused" && !can_fuse) {
    config.refuse("model.backend", "{} has no fused path for this model; set model.backend to \"auto\"",
                  config.algorithm_name);
  }
  if (config.model.backend == "auto") config.model.backend = can_fuse ? "fused" : "torch";
  for (PolicySpec& policy : policies)
    policy.backend = config.model.backend == "fused" ? Backend::fused : Backend::torch;
}

void RunSpec::check_plan() const {
  const Config& config = *config_;
  if (plan.shards() > 1 && plan.synchronous) {
    config.refuse("replay.shards",
                  "a synchronous run has one replay shard; set workers.sample_async = true for more");
  }
  if (plan.shards() > config.workers.count) {
    config.refuse("replay.shards", "{} replay shards need as many workers, and workers.count is {}",
                  plan.shards(), config.workers.count);
  }
}

}  // namespace troupe
