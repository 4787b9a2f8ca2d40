#include "core/checkpoint/saved_run.hpp"

#include <sstream>

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "core/learning/torch_encoder.hpp"
#include "core/model/transfer.hpp"

namespace troupe {
namespace {

/// A resolved config for its policies alone. The program that opens it may know neither its environment
/// nor its callbacks, and the spaces come from the checkpoint.
std::string without_environment(const std::string& config) {
  std::istringstream lines(config);
  std::string kept;
  std::string table;
  std::string scale;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) table = line;
    if (table == "[env]" && line.starts_with("action_scale ")) scale = line + "\n";
    if (!table.starts_with("[env") && !(table.empty() && line.starts_with("callbacks "))) kept += line;
    kept += '\n';
  }
  return fmt::format("{}[env]\nid = \"{}\"\n{}", kept, EnvAdapter::host, scale);
}

std::string bounds_of(const Space& action, size_t i) {
  return fmt::format("[{}, {}]", action.low()[i] + action.starts()[i], action.high()[i] + action.starts()[i]);
}

/// A model gives actions as shares of their range, so under other bounds they would mean something else.
void check_same_action(const AgentSpec& own, const AgentSpec& saved) {
  for (size_t i = 0; i < std::min(own.action.size(), saved.action.size()); ++i) {
    if (bounds_of(own.action, i) == bounds_of(saved.action, i)) continue;
    fail("number {} of the action had the bounds {} when it was trained, and has {} now", i,
         bounds_of(saved.action, i), bounds_of(own.action, i));
  }
}

void check_same_meaning(const Config& config, const std::string& saved_text) {
  for (const char* key : keys_that_give_weights_meaning) {
    if (!config.overridden(key)) continue;
    const auto saved = Config::parse(saved_text, "config.toml");
    const Option* earlier = saved->options().find(key);
    if (earlier && earlier->text() != config.options().find(key)->text())
      config.refuse(key, "the weights were trained with {} = {}; remove this setting", key, earlier->text());
  }
  for (const Config::PolicyEntry& policy : config.policies) {
    for (const char* key : keys_that_give_weights_meaning) {
      const std::string own = fmt::format("policies.{}.{}", policy.name, key);
      if (config.overridden(own) && !config.overridden(fmt::format("policies.{}.from", policy.name)))
        config.refuse(own, "the weights were trained without this setting; remove it");
    }
  }
}

/// `key` is the setting that names the path, if one does.
Batch take_policy(const RunSpec& spec, size_t index, const std::string& path, const std::string& key,
                  const Log& log) {
  const PolicySpec& own = spec.policies[index];
  try {
    const SavedRun saved = open_saved_run(path, {}, log, SavedRun::Use::policies);
    const size_t found = !key.empty()
                             ? source_of(spec, index, *saved.spec)
                             : saved.spec->policy_named(saved.spec->policies.size() > 1 ? own.name : "");
    const PolicySpec& theirs = saved.spec->policies[found];
    const Batch filter = saved.weights.policies[found].section("filter");
    if (!std::ranges::equal(theirs.agent.action.choices(), own.agent.action.choices()))
      fail("it acts in {}, and this run in {}", theirs.agent.action.describe(), own.agent.action.describe());
    if (const std::string& torch = saved.spec->config().model.torch;
        !torch.empty() && spec.config().model.torch.empty())
      fail("its encoder is code, from {}; set model.torch to a callable that makes the same module",
           in_quotes(torch));
    Transfer transfer(theirs.model, own.model, own.agent.action);
    check_same_action(own.agent, theirs.agent);
    if (own.agent.action.continuous_size() > 0 &&
        own.agent.action.action_scale() != theirs.agent.action.action_scale())
      fail("it was trained with another env.action_scale; leave that to follow it");
    if (own.agent.observation.pixel_ranges() != theirs.agent.observation.pixel_ranges())
      fail("it was trained with another model.pixel_low or model.pixel_high; leave those to follow it");
    if (!own.frozen && own.normalizes && filter.empty())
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
    if (const Array* unit = saved.weights.policies[found].find("reward_unit"))
      weights.add("reward_unit", *unit);
    return weights;
  } catch (const Error& error) {
    if (key.empty()) fail<UsageError>("cannot take the weights of {}: {}", path, error.what());
    spec.config().refuse(key, "cannot start from {}: {}", path, error.what());
  }
}

Batch take_policy(const RunSpec& spec, size_t index, const Log& log) {
  const auto [path, key] = spec.origin_of(index);
  return take_policy(spec, index, path, key, log);
}

}  // namespace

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

void check_same_actions(const EnvSpec& env, const std::string& saved_spaces) {
  if (saved_spaces.empty()) return;
  for (const AgentSpec& saved : env_spec_from_json(saved_spaces).agents) {
    const auto own = std::ranges::find(env.agents, saved.name, &AgentSpec::name);
    if (own != env.agents.end()) check_same_action(*own, saved);
  }
}

SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log,
                        SavedRun::Use use, bool trusted) {
  const Load load = use == SavedRun::Use::settings ? Load::settings : Load::weights;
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
  const Checkpoint& saved = *search.checkpoint;
  std::optional<EnvSpec> known;
  if (use != SavedRun::Use::playing && !saved.spaces.empty()) known = env_spec_from_json(saved.spaces);
  const std::string text = known ? without_environment(saved.config) : saved.config;
  auto config = Config::parse(text, (search.folder / "config.toml").string(), overrides);
  if (use == SavedRun::Use::playing && config->env.adapter == EnvAdapter::none) {
    fail<UsageError>(
        "{} was trained on a data set alone, and this command plays episodes; give an environment "
        "with --set env.id=ID or --set env.factory=module:name",
        path.string());
  }
  check_same_meaning(*config, text);
  config->already_tried = true;
  config->model.encoders_were_saved = !config->overridden("model.torch");
  if (config->model.encoders_were_saved) config->model.encoders = encoders_in(saved.encoders, trusted);
  // Without spaces the environment is made and asked, which must not run somebody else's Python.
  if (use != SavedRun::Use::playing && !known && config->env.adapter == EnvAdapter::python)
    fail<UsageError>("the checkpoint {} has no spaces.json, and names Python code", search.folder.string());
  auto spec = RunSpec::resolve(std::move(config), std::move(known));
  SavedRun run{spec, {}, saved.tally.window};
  if (use == SavedRun::Use::settings) return run;
  try {
    check_same_actions(spec->env, saved.spaces);
    run.weights = unpack_weights(*spec, search.checkpoint->learner);
  } catch (const Error& error) {
    fail<UsageError>("the weights in {} do not suit the config: {}", search.folder.string(), error.what());
  }
  for (size_t p = 0; p < spec->policies.size(); ++p) {
    if (spec->config().overridden(spec->origin_of(p).second))
      run.weights.policies[p] = take_policy(*spec, p, log);
  }
  return run;
}

std::vector<Batch> load_weights_from(const RunSpec& spec, const fs::path& path, const Log& log) {
  std::vector<Batch> weights(spec.policies.size());
  for (size_t p = 0; p < weights.size(); ++p) {
    if (!spec.policies[p].frozen) weights[p] = take_policy(spec, p, path.string(), "", log);
  }
  return weights;
}

std::vector<Batch> load_first_weights(const RunSpec& spec, const Log& log) {
  std::vector<Batch> weights(spec.policies.size());
  for (size_t p = 0; p < weights.size(); ++p) {
    if (!spec.origin_of(p).first.empty()) weights[p] = take_policy(spec, p, log);
  }
  return weights;
}

}  // namespace troupe
