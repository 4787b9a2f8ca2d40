#pragma once

// The config that a command is given.

#include "core/spec/run_spec.hpp"
#include "deploy/cli/commands.hpp"

namespace troupe::cli {

/// With its overrides. One that is a run's own is held to the user's trust in that run.
std::unique_ptr<Config> load_config(const Arguments& arguments);

/// Where a resume finds no checkpoint, it fills the folder from any mirror. The arguments then name that
/// folder.
Arguments after_mirror(Arguments arguments);

enum class Layout : uint8_t { one_process, nodes };

/// For the coordinator of a resumed run, with the settings that it keeps.
std::shared_ptr<const RunSpec> resolve(const Arguments& arguments, Layout layout);

}  // namespace troupe::cli
