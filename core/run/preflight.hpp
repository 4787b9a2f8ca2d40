#pragma once

// What is checked before training starts, and need not hold for a checkpoint to be opened. Each throws
// `UsageError`, naming the setting, and warns `log` if that is given.

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Whether the listed workers are enough for the replay shards, and few enough for the lag allowed.
void check_worker_count(const RunSpec& spec, const Log& log = {});

/// What the environment says of itself, and what its trial found.
void warn_of_environment(const RunSpec& spec, const Log& log);

/// Both, and whether the run has rounds enough.
void check_run(const RunSpec& spec, const Log& log = {});

/// Whether this machine has the memory, the devices and the cores for a node. On the coordinator's, the
/// run is checked too.
void check_machine(const RunSpec& spec, const NodeEntry& node, const Log& log = {});

}  // namespace troupe
