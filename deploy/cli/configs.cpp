#include "deploy/cli/configs.hpp"

#include "core/checkpoint/trust.hpp"
#include "core/config/plugins.hpp"
#include "core/config/recording.hpp"
#include "core/envs/adapter.hpp"
#include "core/options/document.hpp"
#include "core/run/resuming.hpp"
#include "core/run/run_folder.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/training.hpp"
#include "net/cluster/node.hpp"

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

/// A node other than the coordinator's takes an algorithm from Python as its record, and needs no source.
void fetch_record(Document& document, const fs::path& file, const Arguments& arguments) {
  load_plugins(document);
  if (arguments.name.empty() || !Recording::is_lacking_in(document)) return;
  const auto config = cluster_settings(file, arguments.overrides);
  if (config->nodes[arguments.name].has(Role::coordinator)) return;
  const net::Secret secret = require_secret(*config, existing_folder(arguments));
  const std::vector<std::string> record = net::ask_record(*config, arguments.name, secret, print_log);
  if (record.empty())
    fail<UsageError>("the configs differ: algorithm.name is a class here, and not on the coordinator's node");
  for (const std::string& assignment : record) document.set(assignment, "the coordinator's record");
}

}  // namespace

std::unique_ptr<Config> cluster_settings(const fs::path& file, std::span<const std::string> overrides) {
  auto document = Document::load(file);
  for (const std::string& assignment : overrides) document->set(assignment);
  for (const std::string& key : document->keys()) {
    if (key != "nodes" && !key.starts_with("cluster.")) document->erase(key.substr(0, key.find('.')));
  }
  document->set("algorithm.name=ppo");
  document->set(fmt::format("env.id={}", EnvAdapter::host));
  auto config = Config::from(std::move(document));
  config->spread();
  return config;
}

std::unique_ptr<Config> load_config(const Arguments& arguments) {
  if (arguments.path.empty() && (!arguments.resume || arguments.out.empty()))
    fail<UsageError>("give a CONFIG, or --out with --resume; see `troupe train --help`");
  const fs::path file =
      arguments.path.empty() ? fs::path(arguments.out) / config_name : fs::path(arguments.path);
  std::unique_ptr<Document> document = Document::load(file);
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
  fetch_record(*document, file, arguments);
  if (arguments.trust && !arguments.out.empty()) code_folders.push_back(fs::absolute(arguments.out));
  const bool goes_on = trust && arguments.resume;
  if (const auto saved =
          goes_on ? CheckpointStore(existing_folder(arguments)).newest_whole(Load::settings).checkpoint
                  : std::nullopt)
    drop_spent_budgets(*document, saved->tally);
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
    return arguments.name.empty() || config->nodes[arguments.name].has(role);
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
