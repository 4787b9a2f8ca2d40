#pragma once

// The config that a command is given.

#include "core/spec/run_spec.hpp"
#include "deploy/cli/commands.hpp"
#include "net/secret.hpp"

namespace troupe::cli {

/// With its overrides. One that is a run's own is held to the user's trust in that run.
std::unique_ptr<Config> load_config(const Arguments& arguments);

/// Only its `[cluster]` and its nodes, so that no code is needed to read the rest.
std::unique_ptr<Config> cluster_settings(const fs::path& file, std::span<const std::string> overrides);
/// The same for a cluster that is known only by its coordinator's address.
std::unique_ptr<Config> cluster_settings(const Address& coordinator, std::span<const std::string> overrides);
/// Throws `UsageError`, which begins with `what`.
Address address_in(const std::string& text, const std::string& what);

/// What `troupe status` and `troupe control` need to reach the one that they are given.
struct LiveCluster {
  std::unique_ptr<Config> settings;
  net::Secret secret;
};
LiveCluster live_cluster(const Arguments& arguments);

/// Where a resume finds no checkpoint, it fills the folder from any mirror. The arguments then name that
/// folder.
Arguments after_mirror(Arguments arguments);

enum class Layout : uint8_t { one_process, nodes };

/// For the coordinator of a resumed run, with the settings that it keeps.
std::shared_ptr<const RunSpec> resolve(const Arguments& arguments, Layout layout);

}  // namespace troupe::cli
