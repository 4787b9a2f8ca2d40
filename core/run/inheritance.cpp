#include "core/run/inheritance.hpp"

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/checkpoint/set_limits.hpp"
#include "core/data/observation_keys.hpp"
#include "core/model/transfer.hpp"
#include "core/options/document.hpp"
#include "core/run/changes.hpp"
#include "core/run/env_trial.hpp"
#include "core/run/first_weights.hpp"
#include "core/run/resuming.hpp"

namespace troupe {
namespace {

using Spec = std::shared_ptr<const RunSpec>;

constexpr const char* warmup_key = "algorithm.critic_warmup_steps";
constexpr const char* hindsight_key = "replay.hindsight";
constexpr const char* rewards_key = "algorithm.normalize_rewards";

void add_setting(std::vector<Setting>& settings, const Config& theirs, const char* key,
                 const std::string& whose) {
  if (const Option* option = theirs.options().find(key)) settings.push_back({key, option->text(), whose});
}

void add_model(std::vector<Setting>& settings, const Config& theirs, const std::string& whose,
               std::span<const std::string_view> but = {}) {
  for (const Option& option : theirs.options()) {
    // Code that a saved run names is run only if the user names it too.
    const bool shapes_it =
        option.key.starts_with("model.") && !option.forget && !option.is_path && option.key != "model.torch";
    if (shapes_it && std::ranges::count(but, option.key) == 0 &&
        (option.key != "model.images" || theirs.model.images))
      settings.push_back({option.key, option.text(), whose});
  }
}

/// A policy that saw every key goes on doing so, whatever their names.
void keep_all_keys(std::vector<Setting>& settings, const Config& own) {
  for (Setting& setting : settings) {
    if (setting.key == "model.policy_inputs" && setting.text.empty() && own.model.policy_inputs)
      setting.text = "[]";
  }
}

/// A saved model's lists, without the keys that this run does not observe.
void add_lists_of_keys(std::vector<Setting>& settings, const RunSpec& own, const RunSpec& origin,
                       const Config& theirs, const std::string& whose) {
  const auto observes = [](const RunSpec& spec, const std::string& key) {
    return std::ranges::any_of(spec.policies,
                               [&](const PolicySpec& one) { return has_key(one.agent.observation, key); });
  };
  const auto add = [&](const char* key, const std::vector<std::string>& names, const auto& values) {
    std::vector<std::string> kept;
    for (size_t i = 0; i < std::min(names.size(), values.size()); ++i) {
      if (observes(own, names[i]) || !observes(origin, names[i]))
        kept.push_back(fmt::format("{}", values[i]));
    }
    if (kept.size() < values.size())
      settings.push_back({key, fmt::format("[{}]", fmt::join(kept, ", ")), whose});
  };
  const auto add_names = [&](const char* key, const std::vector<std::string>& names) {
    std::vector<std::string> quoted(names.size());
    std::ranges::transform(names, quoted.begin(), [](const std::string& name) { return in_quotes(name); });
    add(key, names, quoted);
  };
  using Names = std::optional<std::vector<std::string>>;
  if (const Option* inputs = theirs.options().find("model.critic_inputs"))
    add_names("model.critic_inputs", std::get<Names*>(inputs->field)->value_or(Names::value_type()));
  const auto images = theirs.model.images.value_or(Names::value_type());
  add_names("model.images", images);
  add("model.pixel_low", images, theirs.model.pixel_low);
  add("model.pixel_high", images, theirs.model.pixel_high);
}

Spec from_teacher(const Spec& spec, const Log& log) try {
  const std::string path = spec->algorithm().teacher();
  if (path.empty() || spec->config().env.is_external()) return spec;
  const SavedRun saved = open_saved_run(
      path, {}, [](Severity, const std::string&) {}, SavedRun::Use::settings, spec->config().trusts_runs);
  std::vector<Setting> settings{
      {"env.action_repeat", std::to_string(saved.env_count("env.action_repeat")), "as in " + path}};
  if (saved.spec->config().env.action_scale)
    add_setting(settings, saved.spec->config(), "env.action_scale", "as in " + path);
  return adopt(spec, std::move(settings), log);
} catch (const Error&) {
  return spec;  // Its learners' node says why.
}

Spec from_checkpoint(const Spec& spec, const CheckpointStore::Search& search, const Log& log) {
  const Config& config = spec->config();
  const auto saved = saved_config(search.checkpoint.value(), search.folder, config);
  // The run folder refuses these, and says why.
  if (saved->algorithm_name != config.algorithm_name || saved->env.id != config.env.id) return spec;
  if (saved->version == 1 && !saved->model.images && config.model.images)
    saved->model.images = images_of_version_1(spec->policies);

  const std::string whose = "as in the checkpoint";
  std::vector<Setting> settings{{"config_version", std::to_string(saved->version), whose}};
  add_model(settings, *saved, whose);
  for (const char* key : keys_of_the_trial) add_setting(settings, *saved, key, whose);
  add_setting(settings, *saved, rewards_key, whose);
  for (const Option& option : saved->options()) {
    if (option.key.starts_with("policies.") && option.key.ends_with(".model"))
      settings.push_back({option.key, option.text(), whose});
  }
  if (const Option* warmup = saved->options().find(warmup_key); warmup && !saved->given(warmup_key))
    settings.push_back({warmup_key, warmup->text(), whose});
  keep_all_keys(settings, config);
  return adopt(spec, std::move(settings), log);
}

void check_nothing_is_lost(const Config& before, const Config& after) {
  for (const Option& option : before.options()) {
    if (!option.applies() || !before.given(option.key) || after.options().find(option.key)->applies())
      continue;
    before.refuse(option.key, "{} has an effect only with {}, which the saved model does not have; remove it",
                  in_quotes(option.key), option.condition);
  }
}

/// Enough for a critic to rank actions, and little of a short run.
int64_t warmup_steps(const RunSpec& spec) {
  const DataPlan& plan = spec.plan;
  if (!plan.replay)
    return std::min<int64_t>(20'000, spec.config().stop.env_steps.value_or(INT64_MAX) / 4 + 1);
  return (plan.samples() ? plan.replay->warmup_steps : 0) +
         static_cast<int64_t>(3000 / (plan.samples() ? plan.replay->updates_per_step : 1));
}

bool has_action_values(const RunSpec& spec) {
  const ModelSpec& model = spec.policies[0].model;
  return model.find_network("q") || model.find_network("q1");
}

const Config& config_in_origin(const RunSpec& spec, size_t policy, const RunSpec& origin) {
  try {
    return origin.config(source_of(spec, policy, origin));
  } catch (const Error&) {
    return origin.config();  // Loading its weights says why.
  }
}

/// Gives a policy whose origin's model is not the run's a table of its own, unless it has one.
Spec with_own_model(const Spec& spec, size_t policy, const RunSpec& origin, const Log& log) {
  const Config& config = spec->config();
  if (policy >= config.policies.size() || spec->policies.size() == 1) return spec;
  const Config& theirs = config_in_origin(*spec, policy, origin);
  std::vector<std::string> differences;
  for (const char* name : {"policy_inputs", "hidden", "network", "convolutions", "sets", "set_width",
                           "largest_one_hot", "embedding", "activation", "layer_norm", "lstm", "gru",
                           "conv_channels", "conv_kernels", "conv_strides", "conv_padding"}) {
    const Option* own = config.options().find(fmt::format("model.{}", name));
    const Option* saved = theirs.options().find(fmt::format("model.{}", name));
    if (own && saved && own->text() != saved->text())
      differences.push_back(fmt::format("{} = {}", name, saved->text().empty() ? "[]" : saved->text()));
  }
  // A frozen policy keeps its own normaliser, or lack of one, whatever its settings.
  if (!spec->policies[policy].frozen &&
      config.model.normalize_observations != theirs.model.normalize_observations &&
      !config.given("model.normalize_observations"))
    differences.push_back(fmt::format("normalize_observations = {}", theirs.model.normalize_observations));
  if (differences.empty()) return spec;
  return adopt(
      spec,
      {{"policies." + spec->policies[policy].name + ".model",
        fmt::format("{{ {} }}", fmt::join(differences, ", ")), "as in " + spec->origin_of(policy).first}},
      log);
}

Spec from_origins(const Spec& spec, const Log& log) {
  std::map<size_t, Spec> origins;
  std::vector<Setting> settings;
  bool from_export = false;
  try {
    for (size_t p = 0; p < spec->policies.size(); ++p) {
      const std::string path = spec->origin_of(p).first;
      if (fs::is_regular_file(path)) {
        for (const auto& [key, text] : settings_of_export(path))
          settings.push_back({key, text, "as in " + path});
        from_export = from_export || !spec->policies[p].frozen;
      } else if (!path.empty()) {
        const Log silence = [](Severity, const std::string&) {};
        const SavedRun saved =
            open_saved_run(path, {}, silence, SavedRun::Use::settings, spec->config().trusts_runs);
        origins[p] = saved.spec;
        FreeTable history;
        Document(saved.config, "config.toml", {}).read(Option("env.history", &history, ""));
        if (history.toml != "{}") settings.push_back({"env.history", history.toml, "as in " + path});
        settings.push_back(
            {"env.action_repeat", std::to_string(saved.env_count("env.action_repeat")), "as in " + path});
      }
    }
  } catch (const Error&) {
    return spec;  // Loading its weights says why.
  }
  for (const auto& [p, theirs] : origins) {
    // Only its own algorithm can go on with its critics too.
    if (spec->config().algorithm_was_chosen() && !spec->policies[p].frozen &&
        !theirs->algorithm().offline() && !spec->algorithm().offline() && !theirs->config().recording) {
      add_setting(settings, theirs->config(), "algorithm.name", "as in " + spec->origin_of(p).first);
      // Its memory or its repeated actions may have ruled hindsight out.
      if (spec->plan.replay && spec->plan.replay->hindsight > 0)
        add_setting(settings, theirs->config(), hindsight_key, "as in " + spec->origin_of(p).first);
    }
    const Config& config = spec->policies.size() > 1 ? theirs->config() : config_in_origin(*spec, p, *theirs);
    const std::string whose = "as in " + spec->origin_of(p).first;
    // A frozen policy keeps its own normaliser, or lack of one, whatever the others have.
    std::vector<std::string_view> free{"model.initial_log_std", "model.sequence_length", "model.burn_in",
                                       "model.central_critic"};
    if (spec->algorithm().has_central_critic()) free.emplace_back("model.shared");
    if (spec->policies[p].agent.action.continuous_size() == 0) free.emplace_back("model.squash");
    if (spec->policies[p].frozen) free.emplace_back("model.normalize_observations");
    add_lists_of_keys(settings, *spec, *theirs, config, whose);
    add_model(settings, config, whose, free);
    if (spec->policies[p].agent.action.continuous_size() > 0)
      add_setting(settings, config, "env.action_scale", whose);
    // Q values go on in the units that they were learnt in.
    if (!spec->policies[p].frozen && has_action_values(*theirs) && has_action_values(*spec))
      add_setting(settings, config, rewards_key, whose);
    if (spec->config().model.images) settings.push_back({"model.images", "[]", whose});
    settings.push_back({"model.shared", "false", whose});
  }
  if (spec->config().env.is_external())
    std::erase_if(settings, [](const Setting& setting) {
      return setting.key == "env.action_repeat" || setting.key == "env.history";
    });
  keep_all_keys(settings, spec->config());
  Spec own = adopt(spec, std::move(settings), log);
  for (const auto& [p, theirs] : origins) own = with_own_model(own, p, *theirs, log);
  const auto warmed_up = [&] {
    return adopt(own, {{warmup_key, std::to_string(warmup_steps(*own)), "for the fresh critic"}}, log);
  };
  if (from_export) return warmed_up();
  for (const auto& [p, theirs] : origins) {
    const PolicySpec& policy = own->policies[p];
    try {
      const PolicySpec& source = theirs->policies[source_of(*own, p, *theirs)];
      const Transfer transfer(source.model, policy.model, policy.agent.action,
                              differ_in_limits(source.agent.observation, policy.agent.observation));
      if (transfer.critic_is_fresh && !policy.frozen) return warmed_up();
    } catch (const Error&) {
      return own;
    }
  }
  return own;
}

}  // namespace

std::unique_ptr<Config> saved_config(const Checkpoint& checkpoint, const fs::path& folder,
                                     const Config& own) {
  const std::array plugins{"plugins=" + own.options().find("plugins")->text()};
  return Config::parse(checkpoint.config, (folder / "config.toml").string(), plugins);
}

Spec adopt(Spec spec, std::vector<Setting> settings, const Log& log) {
  const auto named = std::ranges::find(settings, "algorithm.name", &Setting::key);
  if (named != settings.end() && spec->config().algorithm_was_chosen()) {
    std::string name;
    Document("name = " + named->text, "", {}).read(Option("name", &name, ""));
    if (name != spec->config().algorithm_name) {
      std::unique_ptr<Config> other = spec->config().with_algorithm(name);
      // Other defaults follow it.
      if (const auto share = std::ranges::find(settings, hindsight_key, &Setting::key);
          share != settings.end())
        other->choose(hindsight_key, share->text, false);
      spec = RunSpec::revise(spec, std::move(other), named->whose);
    }
  }
  std::set<std::string> seen;
  for (Setting& setting : settings) {
    if (!seen.insert(setting.key).second) setting.key.clear();
  }
  // One setting can change the default of another that agreed so far.
  while (true) {
    std::unique_ptr<Config> kept;
    for (auto& [key, text, whose] : settings) {
      const Config& now = kept ? *kept : spec->config();
      const Option* own = now.options().find(key);
      if (!own || own->is_path || now.given(key) || own->text() == text) continue;
      if (!kept) kept = spec->config().copy();
      kept->adopt(key, text);
      if (log)
        log(Severity::info, fmt::format("setting {} = {}, {}", key, text.empty() ? "not set" : text, whose));
      key.clear();
    }
    if (!kept) return spec;
    check_nothing_is_lost(spec->config(), *kept);
    spec = RunSpec::revise(spec, std::move(kept));
  }
}

Spec inherit(const Spec& spec, const fs::path& resumed, const Log& log, TrialRun trial) {
  if (!resumed.empty()) {
    if (const auto search = CheckpointStore(resumed).newest_whole(Load::settings); search.checkpoint) {
      std::unique_ptr<Config> whole = with_kept_settings(spec->config(), resumed, log);
      const Spec kept = whole ? RunSpec::revise(spec, std::move(whole)) : spec;
      return with_recorded_changes(from_checkpoint(kept, search, log), resumed, search.checkpoint->tally,
                                   log);
    }
  }
  Spec own = from_origins(from_teacher(spec, log), log);
  if (log && !own->why_chosen.empty()) {
    // A spec may pass here again, so the one that goes on has no reason left to give.
    auto explained = std::const_pointer_cast<RunSpec>(RunSpec::revise(own, own->config().copy()));
    log(Severity::info, fmt::format("auto chose {}, {}", own->config().algorithm_name,
                                    std::exchange(explained->why_chosen, {})));
    own = std::move(explained);
  }
  if (trial == TrialRun::now) own = after_trial(own, log);
  return resumed.empty() ? own : with_recorded_changes(own, resumed, {}, log);
}

}  // namespace troupe
