#pragma once

// The config that a command is given.

#include "core/spec/run_spec.hpp"
#include "deploy/cli/commands.hpp"

namespace troupe::cli {

/// With its overrides. One that is a run's own is held to the user's trust in that run.
std::unique_ptr<Config> load_config(const Arguments& arguments);

/// Only its `[cluster]` and its nodes, so that no code is needed to read the rest.
std::unique_ptr<Config> cluster_settings(const fs::path& file, std::span<const std::string> overrides);

enum class Layout : uint8_t { one_process, nodes };

/// For the coordinator of a resumed run, with the settings that it keeps.
std::shared_ptr<const RunSpec> resolve(const Arguments& arguments, Layout layout);

}  // namespace troupe::cli
