// Which keys of a run's observations its policies and critics see.

#include <boost/algorithm/string/predicate.hpp>

#include "core/data/observation_keys.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {
namespace {

/// As Isaac Lab, mjlab, MuJoCo Playground, EnvPool and rsl_rl name what a robot will not have.
bool is_privileged(const std::string& key) {
  return boost::iequals(key, "critic") || boost::iequals(key, "teacher") ||
         boost::iequals(key, "rnd_state") || boost::istarts_with(key, "privileged") ||
         boost::istarts_with(key, "critic_");
}

}  // namespace

void RunSpec::choose_inputs() {
  std::vector<std::string> seen;
  bool hides = false;
  for (const PolicySpec& policy : policies) {
    const std::vector<std::string> keys = keys_of(policy.agent.observation);
    const bool has_others = !std::ranges::all_of(keys, is_privileged);
    for (const std::string& key : keys) {
      if (has_others && is_privileged(key)) {
        hides = true;
      } else if (std::ranges::count(seen, key) == 0) {
        seen.push_back(key);
      }
    }
  }
  if (hides && config_->version > 2)
    config_->choose("model.policy_inputs", "[" + quoted_list(seen) + "]", false);
  for (size_t p = 0; p < policies.size(); ++p) check_inputs(*config_, p);
}

void RunSpec::check_inputs(const Config& own, size_t policy) const {
  const Space& observation = policies[policy].agent.observation;
  for (const char* name : {"model.policy_inputs", "model.critic_inputs"}) {
    const Option* option = own.options().find(name);
    const auto* const* keys =
        option ? std::get_if<std::optional<std::vector<std::string>>*>(&option->field) : nullptr;
    if (!keys) continue;
    for (const std::string& key : (*keys)->value_or(std::vector<std::string>())) {
      const auto has_it = [&](const PolicySpec& one) { return has_key(one.agent.observation, key); };
      if (std::ranges::any_of(policies, has_it)) continue;
      const std::vector<std::string> there = keys_of(observation);
      own.refuse(name, "{} has {}, and the observation {}", name, in_quotes(key),
                 there.empty() ? "is no Dict, but " + observation.describe()
                               : fmt::format("has the keys [{}]", quoted_list(there)));
    }
  }
}

Space keys_seen(const Config& config, const char* option, const std::optional<std::vector<std::string>>& keys,
                const Space& observation) try {
  return keys ? only_keys(observation, *keys) : observation;
} catch (const Error& error) {
  config.refuse(option, "in {}, {}; give each policy its own under [policies]", option, error.what());
}

std::string describe_inputs(const PolicySpec& policy) {
  const ModelSpec& model = policy.model;
  if (!model.policy_view && !model.has_critic_inputs()) return "";
  const auto keys = [&](const std::optional<KeyView>& view) {
    return view ? fmt::format("[{}]", quoted_list(keys_of(view->space))) : "the whole observation";
  };
  std::vector<std::string> unseen = keys_of(policy.agent.observation);
  std::erase_if(unseen, [&](const std::string& key) {
    return !model.policy_view || has_key(model.policy_view->space, key);
  });
  return fmt::format(
      "the policy {} sees {}{}{}", in_quotes(policy.name), keys(model.policy_view),
      unseen.empty() ? "" : fmt::format(" and not [{}] (model.policy_inputs)", quoted_list(unseen)),
      model.has_critic_inputs() ? "; its critic sees " + keys(model.critic_view()) : "");
}

}  // namespace troupe
