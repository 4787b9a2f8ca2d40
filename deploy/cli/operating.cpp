#include "deploy/cli/operating.hpp"

#include "core/envs/adapter.hpp"
#include "core/options/document.hpp"
#include "deploy/cli/folders.hpp"

namespace troupe::cli {

std::unique_ptr<Config> only_for_operating(std::unique_ptr<Document> document,
                                           std::span<const std::string> overrides) {
  for (const std::string& assignment : overrides) document->set(assignment);
  for (const std::string& key : document->keys()) {
    if (key != "nodes" && !key.starts_with("cluster.") && !key.starts_with("checkpoint."))
      document->erase(key.substr(0, key.find('.')));
  }
  document->set("algorithm.name=ppo");
  document->set(fmt::format("env.id={}", EnvAdapter::host));
  return Config::from(std::move(document));
}

Address address_in(const std::string& text, const std::string& what) {
  if (const auto address = Address::parse(text)) return *address;
  fail<UsageError>("{} must be HOST:PORT, such as 10.0.0.1:7001, not {}", what,
                   in_quotes(text.substr(0, 100)));
}

std::unique_ptr<Config> cluster_settings(const fs::path& file, std::span<const std::string> overrides) {
  auto config = only_for_operating(Document::load(file), overrides);
  config->spread();
  return config;
}

std::unique_ptr<Config> cluster_settings(const Address& coordinator, std::span<const std::string> overrides) {
  const std::string text = fmt::format(
      "[[nodes]]\nname = 'head'\nroles = ['coordinator', 'learner']\naddress = '{}'", coordinator.text());
  std::vector<std::string> own(overrides.begin(), overrides.end());
  std::erase_if(own, [](const std::string& assignment) { return !assignment.starts_with("cluster."); });
  auto config = only_for_operating(std::make_unique<Document>(text, "config", own), {});
  config->spread();
  return config;
}

net::Secret require_secret(const Config& config, const fs::path& run_folder) {
  if (auto secret = net::Secret::find(config.cluster.secret_file, secret_file_in(run_folder))) return *secret;
  fail<UsageError>(
      "the nodes of a cluster share a secret: set {} or cluster.secret_file, or name the folder of a "
      "running `troupe cluster`",
      net::Secret::variable);
}

LiveCluster live_cluster(const Arguments& arguments) {
  const fs::path given = arguments.path;
  const auto address = fs::exists(given) ? std::nullopt : Address::parse(arguments.path);
  const bool is_run = fs::is_directory(given);
  if (is_run && Document::load(given / "config.toml")->value("nodes").empty())
    fail<UsageError>("{} is a run of one process, and this command reaches only a cluster", given.string());
  auto config = address ? cluster_settings(*address, arguments.overrides)
                        : cluster_settings(is_run ? given / "config.toml" : given, arguments.overrides);
  net::Secret secret = require_secret(*config, address ? fs::path() : is_run ? given : latest_folder(given));
  return {std::move(config), std::move(secret)};
}

}  // namespace troupe::cli
