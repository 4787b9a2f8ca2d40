#include "core/checkpoint/saved_run.hpp"

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/checkpoint/same_spaces.hpp"
#include "core/checkpoint/set_limits.hpp"
#include "core/checkpoint/trust.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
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

/// `cleared` has the keys and tables that overrides took away.
void check_same_meaning(const Config& config, const Document& saved, std::span<const std::string> cleared) {
  const auto is_changed = [&](const std::string& key) {
    const auto holds_it = [&](const std::string& one) { return (key + ".").starts_with(one + "."); };
    return config.overridden(key) || (!saved.value(key).empty() && std::ranges::any_of(cleared, holds_it));
  };
  std::vector<std::string> keys;
  for (const Option& option : config.options()) {
    if (option.weights_depend_on_it) keys.push_back(option.key);
  }
  for (const std::string& key : keys) {
    if (!is_changed(key)) continue;
    Config earlier(config.algorithm_name, "", {}, config.recording);
    saved.read(*earlier.options().find(key));
    if (const std::string text = earlier.options().find(key)->text();
        text != config.options().find(key)->text())
      config.refuse(key, "the weights were trained with {} = {}; remove this setting", key, text);
  }
  for (const Config::PolicyEntry& policy : config.policies) {
    for (const std::string& key : keys) {
      const std::string own = fmt::format("policies.{}.{}", policy.name, key);
      if (is_changed(own) && !config.overridden(fmt::format("policies.{}.from", policy.name)))
        config.refuse(own, "the weights were trained without this change of {}; remove it", own);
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

}  // namespace

size_t SavedRun::env_count(const char* key) const {
  size_t count = 1;
  Document(config, "config.toml", {}).read(Option(key, &count, "").within(1, 1000));
  return count;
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
  const std::vector<std::string> cleared = document->cleared();
  auto config = Config::from(std::move(document));
  if (use == SavedRun::Use::playing && config->env.adapter == EnvAdapter::none) {
    fail<UsageError>(
        "{} was trained on a data set alone, and this command plays episodes; give an environment "
        "with --set env.id=ID or --set env.factory=module:name",
        path.string());
  }
  check_same_meaning(*config, as_saved, cleared);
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
