// A saved run's weights as the first ones of another run's policy.

#include <fmt/format.h>

#include "core/checkpoint/same_spaces.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/checkpoint/set_limits.hpp"
#include "core/data/observation_keys.hpp"
#include "core/learner/reward_scaler.hpp"
#include "core/model/transfer.hpp"

namespace troupe {
namespace {

/// What is left of a saved observation in one that lacks some keys which only the critic saw, as a robot's
/// does.
std::optional<KeyView> without_lost_keys(const PolicySpec& saved, const Space& own) {
  if (!saved.model.policy_view) return std::nullopt;
  const auto all = keys_of(saved.agent.observation), left = keys_of(own);
  const auto are_among = [](const std::vector<std::string>& some, const std::vector<std::string>& others) {
    return std::ranges::all_of(some, [&](const auto& key) { return std::ranges::count(others, key) > 0; });
  };
  if (left == all || !are_among(left, all) || !are_among(keys_of(saved.model.policy_view->space), left))
    return std::nullopt;
  return KeyView(saved.agent.observation, only_keys(saved.agent.observation, left));
}

}  // namespace

Batch take_policy(const RunSpec& spec, size_t index, const std::string& path, const std::string& key,
                  const Log& log) {
  const PolicySpec& own = spec.policies[index];
  try {
    const SavedRun saved = open_saved_run(path, {}, log, SavedRun::Use::policies, spec.config().trusts_runs);
    const size_t found = !key.empty()
                             ? source_of(spec, index, *saved.spec)
                             : saved.spec->policy_named(saved.spec->policies.size() > 1 ? own.name : "");
    const PolicySpec& theirs = saved.spec->policies[found];
    AgentSpec earlier = theirs.agent;
    Batch filter = saved.weights.policies[found].section("filter");
    if (const auto left = without_lost_keys(theirs, own.agent.observation)) {
      earlier.observation = left->space;
      filter = left->own_filter(filter);
    }
    filter = filter_for_limits(filter, earlier.observation, own.agent.observation);
    if (!std::ranges::equal(theirs.agent.action.choices(), own.agent.action.choices()))
      fail("it acts in {}, and this run in {}", theirs.agent.action.describe(), own.agent.action.describe());
    if (const std::string& torch = saved.spec->config().model.torch;
        !torch.empty() && spec.config().model.torch.empty())
      fail("its encoder is from {}; set model.torch to a callable that makes the same module",
           in_quotes(torch));
    const auto keys = [](const PolicySpec& one) {
      return (one.model.policy_view ? one.model.policy_view->space : one.agent.observation).describe();
    };
    if ((own.model.policy_view || theirs.model.policy_view) && keys(own) != keys(theirs) &&
        !own.agent.observation.has_sets())
      fail("it sees {}, and this run's policy {}; leave model.policy_inputs to follow it", keys(theirs),
           keys(own));
    Transfer transfer(theirs.model, own.model, own.agent.action,
                      differ_in_limits(earlier.observation, own.agent.observation));
    check_same_meanings(own.agent, earlier);
    if (!filter.empty() && filter["mean"].rows() != ObservationLayout(own.agent.observation).vector_size())
      fail("its normaliser is for {}, and this run observes {}", earlier.observation.describe(),
           own.agent.observation.describe());
    check_same_columns(columns_of(spec.config()), columns_of(saved.spec->config()));
    check_same_scales(own.agent, earlier);
    if (!own.frozen && own.normalizes && filter.empty() && (!theirs.normalizes || theirs.frozen))
      fail("it was trained on raw observations; set model.normalize_observations = false");

    std::vector<float> parameters = own.model.initial_parameters(
        Rng(static_cast<uint64_t>(spec.config().seed), Stream::initial_weights, {index}));
    transfer.apply(saved.weights.policies[found].view<float>("parameters"), parameters);
    if (!filter.empty()) transfer.taken.emplace_back("the observation normaliser");
    log(Severity::info, fmt::format("the policy {} takes [{}] from {} in {}{}", in_quotes(own.name),
                                    fmt::join(transfer.taken, ", "), in_quotes(theirs.name), path,
                                    transfer.fresh.empty() ? ""
                                                           : fmt::format("; [{}] start fresh",
                                                                         fmt::join(transfer.fresh, ", "))));
    Batch weights;
    weights.add("parameters", Array::of(parameters));
    weights.add_section("filter", filter);
    // The spread of a return is no unit for single rewards.
    const Array* unit = saved.weights.policies[found].find("reward_unit");
    if (unit && (own.frozen || !scales_rewards_by_returns(saved.spec->algorithm(found))))
      weights.add("reward_unit", *unit);
    return weights;
  } catch (const Error& error) {
    if (key.empty()) fail<UsageError>("cannot take the weights of {}: {}", path, error.what());
    spec.config().refuse(key, "cannot start from {}: {}", path, error.what());
  }
}

size_t source_of(const RunSpec& spec, size_t policy, const RunSpec& saved) {
  const auto& entries = spec.config().policies;
  const std::string named = policy < entries.size() ? entries[policy].from_policy : "";
  if (named.empty() && saved.policies.size() == 1) return 0;
  const std::string& name = named.empty() ? spec.policies[policy].name : named;
  std::vector<std::string> names;
  for (const PolicySpec& theirs : saved.policies) {
    if (theirs.name == name) return names.size();
    names.push_back(theirs.name);
  }
  fail("of its policies none is called {}; set policies.{}.from_policy to one of {}", in_quotes(name),
       spec.policies[policy].name, quoted_list(names));
}

}  // namespace troupe
