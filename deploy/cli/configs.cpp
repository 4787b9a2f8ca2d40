#include "deploy/cli/configs.hpp"

#include "core/checkpoint/trust.hpp"
#include "core/config/plugins.hpp"
#include "core/config/recording.hpp"
#include "core/envs/adapter.hpp"
#include "core/mirror/restoring.hpp"
#include "core/options/document.hpp"
#include "core/run/resuming.hpp"
#include "core/run/run_folder.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/operating.hpp"
#include "net/cluster/questions.hpp"

namespace troupe::cli {
namespace {

constexpr const char* config_name = "config.toml";

/// The run or checkpoint that has written the config; empty if none has.
fs::path run_of(const fs::path& config) {
  // The file may be a link into a run, or a link that a run holds.
  for (const fs::path& file :
       {fs::absolute(config).lexically_normal(), fs::weakly_canonical(fs::absolute(config))}) {
    fs::path folder = file.parent_path();
    if (file == nodes_config(folder.parent_path())) folder = folder.parent_path();
    if (file.filename() == config_name &&
        (RunFolder::holds_run(folder) || is_checkpoint(folder) || fs::exists(folder / "result.json")))
      return folder;
  }
  return {};
}

std::unique_ptr<Document> read_config(const fs::path& file) {
  if (std::error_code unreadable; fs::is_directory(file, unreadable) && RunFolder::holds_run(file)) {
    fail<UsageError>("{0} is a run, and not a config; to go on with it, give --out {0} --resume",
                     file.string());
  }
  return Document::load(file);
}

/// A node other than the coordinator's takes an algorithm from Python as its record, and needs no source.
void fetch_record(Document& document, const fs::path& file, const Arguments& arguments) {
  load_plugins(document);
  if (arguments.name.empty() || !Recording::is_lacking_in(document)) return;
  const auto config = cluster_settings(file, arguments.overrides);
  if (config->nodes[arguments.name].has(Role::coordinator)) return;
  const net::Secret secret = require_secret(*config, existing_folder(arguments));
  const std::vector<std::string> record = net::Questions(*config, secret).record(arguments.name, print_log);
  if (record.empty())
    fail<UsageError>("the configs differ: algorithm.name is a class here, and not on the coordinator's node");
  for (const std::string& assignment : record) document.set(assignment, "the coordinator's record");
}

/// The first start may have named the algorithm or the environment with `--set`, and no config can be read
/// without them.
void recall_names(Document& document, const Arguments& arguments) {
  std::vector<std::string> keys;
  if (document.value("algorithm.name").empty()) keys.emplace_back("algorithm.name");
  if (document.value("env.id").empty() && document.value("env.factory").empty())
    keys.insert(keys.end(), {"env.id", "env.factory"});
  const fs::path folder = existing_folder(arguments);
  if (keys.empty() || folder.empty()) return;
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::settings);
  if (!search.checkpoint) return;
  const std::string name = (search.folder / config_name).string();
  Document saved(search.checkpoint->config, name, {});
  Trust trust(folder, saved, search.checkpoint->encoders);
  if (arguments.trust) trust.grant(print_log);
  for (const std::string& key : saved.keys()) {
    // A class is never imported on a run's word.
    const bool is_class = key == "algorithm.name" && saved.value(key).find(':') != std::string::npos;
    if (is_class || std::ranges::count(keys, key) == 0 || saved.value(key) == in_quotes("")) saved.erase(key);
  }
  trust.screen(saved, Trust::Need::resuming, print_log);
  for (const std::string& key : saved.keys()) document.set(key + "=" + saved.value(key), name);
}

}  // namespace

Arguments after_mirror(Arguments arguments) {
  if (!arguments.resume || (arguments.path.empty() && arguments.out.empty())) return arguments;
  if (const fs::path folder = existing_folder(arguments); !folder.empty() && !lacks_checkpoints(folder))
    return arguments;
  // A run's own config names its mirror only with the user's trust, which `load_config` sees to.
  const bool is_users = !arguments.path.empty() && (arguments.own_config || run_of(arguments.path).empty());
  auto document = is_users ? read_config(arguments.path)
                           : std::make_unique<Document>("", "config", std::span<const std::string>());
  for (const std::string& assignment : arguments.overrides) document->set(assignment);
  if (document->value("checkpoint.mirror").empty()) return arguments;
  const auto config = only_for_operating(std::move(document), {});
  if (!arguments.name.empty() && config->lists_nodes()) {
    config->spread();
    if (!config->nodes[arguments.name].has(Role::coordinator)) return arguments;
  }
  const ChosenFolder folder(arguments);
  consult_mirror(MirrorSettings(*config), folder.path(), /*resumes=*/true, print_log);
  if (fs::exists(folder.path()) && !fs::is_empty(folder.path())) arguments.out = folder.path().string();
  return arguments;
}

std::unique_ptr<Config> load_config(const Arguments& arguments) {
  if (arguments.path.empty() && (!arguments.resume || arguments.out.empty()))
    fail<UsageError>("give a CONFIG, or --out with --resume; see `troupe train --help`");
  const fs::path file =
      arguments.path.empty() ? fs::path(arguments.out) / config_name : fs::path(arguments.path);
  std::unique_ptr<Document> document = read_config(file);
  std::vector<fs::path> code_folders(arguments.code_folders.begin(), arguments.code_folders.end());
  std::optional<Trust> trust;
  const fs::path run = arguments.path.empty() ? fs::path(arguments.out) : run_of(file);
  if (!run.empty() && !arguments.own_config) {
    trust.emplace(run, *document);
    if (arguments.trust) trust->grant(print_log);
    if (trust->allows_python()) code_folders.push_back(trust->run_folder());
  }
  for (const std::string& assignment : arguments.overrides) document->set(assignment);
  if (trust) trust->screen(*document, Trust::Need::training, print_log);
  if (arguments.resume && !trust) recall_names(*document, arguments);
  fetch_record(*document, file, arguments);
  if (arguments.trust && !arguments.out.empty()) code_folders.push_back(fs::absolute(arguments.out));
  const bool goes_on = trust && arguments.resume;
  if (const fs::path folder = goes_on ? existing_folder(arguments) : fs::path(); !folder.empty()) {
    follow_teachers_data(*document, folder);
    if (const auto saved = CheckpointStore(folder).newest_whole(Load::settings).checkpoint)
      drop_spent_budgets(*document, saved->tally);
  }
  std::unique_ptr<Config> config = Config::from(
      std::move(document),
      arguments.path.empty() ? Config::Unused::dropped_unless_overridden : Config::Unused::refused,
      run.empty() ? Config::Whose::users : Config::Whose::saved);
  config->trusts_runs = arguments.trust;
  config->nodes_are_local = arguments.in_local_cluster;
  config->code_folders = std::move(code_folders);
  return config;
}

std::shared_ptr<const RunSpec> resolve(const Arguments& arguments, Layout layout) {
  std::unique_ptr<Config> config = load_config(arguments);
  // A cluster that is resumed may leave its nodes to the checkpoint.
  if (layout == Layout::nodes && (config->lists_nodes() || !arguments.name.empty())) config->spread();
  const auto has = [&](Role role) {
    return arguments.name.empty() || (arguments.learner.empty() && config->nodes[arguments.name].has(role));
  };
  if (config->env.adapter == EnvAdapter::host && has(Role::worker)) {
    config->refuse(
        "env.id",
        "a \"host\" run gets its steps from a Driver, in a program that embeds Troupe; the command "
        "runs only its nodes that are not workers");
  }
  const fs::path resumed =
      arguments.resume && has(Role::coordinator) ? existing_folder(arguments) : fs::path();
  if (auto whole = resumed.empty() ? nullptr : with_kept_settings(*config, resumed, print_log))
    config = std::move(whole);
  if (!resumed.empty()) keep_scripted_encoders(*config, resumed, print_log);
  if (layout == Layout::nodes && !config->nodes.clustered()) config->spread();
  return RunSpec::resolve(std::move(config));
}

}  // namespace troupe::cli
