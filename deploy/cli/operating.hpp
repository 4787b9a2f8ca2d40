#pragma once

// The settings that reach a cluster, without those of its training.

#include "core/config/config.hpp"
#include "deploy/cli/commands.hpp"
#include "net/secret.hpp"

namespace troupe::cli {

/// Only its nodes, `[cluster]` and `[checkpoint]`, so that no code is needed to read the rest.
std::unique_ptr<Config> only_for_operating(std::unique_ptr<Document> document,
                                           std::span<const std::string> overrides);

/// Likewise, for a config that lists nodes.
std::unique_ptr<Config> cluster_settings(const fs::path& file, std::span<const std::string> overrides);
/// The same for a cluster that is known only by its coordinator's address.
std::unique_ptr<Config> cluster_settings(const Address& coordinator, std::span<const std::string> overrides);
/// Throws `UsageError`, which begins with `what`.
Address address_in(const std::string& text, const std::string& what);

/// Throws `UsageError`, saying how to give one, if there is none.
net::Secret require_secret(const Config& config, const fs::path& run_folder);

/// What `troupe status` and `troupe control` need to reach the one that they are given.
struct LiveCluster {
  std::unique_ptr<Config> settings;
  net::Secret secret;
};
LiveCluster live_cluster(const Arguments& arguments);

}  // namespace troupe::cli
