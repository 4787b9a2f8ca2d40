#include "core/checkpoint/saved_run.hpp"

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/checkpoint/same_spaces.hpp"
#include "core/checkpoint/set_limits.hpp"
#include "core/checkpoint/trust.hpp"
#include "core/data/observation_keys.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "core/learner/reward_scaler.hpp"
#include "core/model/transfer.hpp"
#include "core/options/document.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

/// For the policies alone. The program that opens them may not know their environment, and the spaces come
/// from the checkpoint.
void leave_out_environment(Document& config) {
  const std::string scale = config.value("env.action_scale"), origin = config.origin("env.action_scale");
  config.erase("env");
  config.erase("evaluation.env");
  config.set(fmt::format("env.id={}", EnvAdapter::host), origin);
  if (!scale.empty()) config.set("env.action_scale=" + scale, origin);
}

void check_same_meaning(const Config& config, const Document& saved) {
  std::vector<std::string> keys;
  for (const Option& option : config.options()) {
    if (option.weights_depend_on_it) keys.push_back(option.key);
  }
  for (const std::string& key : keys) {
    if (!config.overridden(key)) continue;
    Config earlier(config.algorithm_name, "", {}, config.recording);
    saved.read(*earlier.options().find(key));
    if (const std::string text = earlier.options().find(key)->text();
        text != config.options().find(key)->text())
      config.refuse(key, "the weights were trained with {} = {}; remove this setting", key, text);
  }
  for (const Config::PolicyEntry& policy : config.policies) {
    for (const std::string& key : keys) {
      const std::string own = fmt::format("policies.{}.{}", policy.name, key);
      if (config.overridden(own) && !config.overridden(fmt::format("policies.{}.from", policy.name)))
        config.refuse(own, "the weights were trained without this setting; remove it");
    }
  }
}

CheckpointStore::Search find_checkpoint(const fs::path& path, Load load, const Log& log) {
  CheckpointStore::Search search;
  if (is_checkpoint(path)) {
    try {
      search = {read_checkpoint(path, load), path, {}};
    } catch (const Error& error) {
      fail<UsageError>("cannot open the checkpoint {}: {}", path.string(), error.what());
    }
  } else {
    search = CheckpointStore(path).newest_whole(load);
  }
  for (const auto& [folder, reason] : search.skipped) {
    log(Severity::warning, fmt::format("skipping the checkpoint {}: {}", folder.string(), reason));
  }
  if (!search.checkpoint) {
    std::error_code ignored;
    fail<UsageError>("{} {}; give a run folder or one of its checkpoints", path.string(),
                     fs::exists(path, ignored) ? "holds no whole checkpoint" : "does not exist");
  }
  return search;
}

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

size_t SavedRun::env_count(const char* key) const {
  size_t count = 1;
  Document(config, "config.toml", {}).read(Option(key, &count, "").within(1, 1000));
  return count;
}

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

SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log,
                        SavedRun::Use use, bool trusted) {
  CheckpointStore::Search search =
      find_checkpoint(path, use == SavedRun::Use::settings ? Load::settings : Load::weights, log);
  Checkpoint& saved = search.checkpoint.value();
  const std::string name = (search.folder / "config.toml").string();
  const Document as_saved(saved.config, name, {});
  Trust trust(search.folder, as_saved, saved.encoders);
  if (trusted) trust.grant(log);

  std::optional<EnvSpec> known;
  if (use != SavedRun::Use::playing && !saved.spaces.empty()) known = env_spec_from_json(saved.spaces);
  auto document = std::make_unique<Document>(saved.config, name, std::span<const std::string>());
  if (known) leave_out_environment(*document);
  // Only training calls them.
  document->erase("callbacks");
  for (const std::string& assignment : overrides) document->set(assignment);
  // Without spaces, the environment is made and asked.
  trust.screen(*document, known ? Trust::Need::policies : Trust::Need::playing, log);
  auto config = Config::from(std::move(document));
  if (use == SavedRun::Use::playing && config->env.adapter == EnvAdapter::none) {
    fail<UsageError>(
        "{} was trained on a data set alone, and this command plays episodes; give an environment "
        "with --set env.id=ID or --set env.factory=module:name",
        path.string());
  }
  check_same_meaning(*config, as_saved);
  config->already_tried = true;
  config->trusts_runs = trusted;
  if (trust.allows_python()) config->code_folders = {trust.run_folder()};
  config->model.encoders_were_saved = !config->overridden("model.torch");
  if (config->model.encoders_were_saved)
    config->model.encoders = encoders_in(saved.encoders, trust.allows_encoders());
  auto spec = RunSpec::resolve(std::move(config), std::move(known));
  SavedRun run{spec, {}, saved.tally.window, trust.run_folder(), saved.config};
  run.spaces = saved.spaces;
  if (use == SavedRun::Use::settings) return run;
  try {
    check_same_spaces(spec->env, saved.spaces);
    fit_to_limits(*spec, saved);
    run.weights = unpack_weights(*spec, saved.learner);
  } catch (const Error& error) {
    fail<UsageError>("the weights in {} do not suit the config: {}", search.folder.string(), error.what());
  }
  for (size_t p = 0; p < spec->policies.size(); ++p) {
    if (const auto [origin, key] = spec->origin_of(p); spec->config().overridden(key))
      run.weights.policies[p] = take_policy(*spec, p, origin, key, log);
  }
  return run;
}

SavedRun open_own_run(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, const Log& log) {
  const Checkpoint saved = find_checkpoint(folder, Load::weights, log).checkpoint.value();
  return {spec, unpack_weights(*spec, saved.learner), saved.tally.window, run_around(folder), saved.config};
}

}  // namespace troupe
