#pragma once

#include "core/spec/run_spec.hpp"

namespace troupe {

/// Throws `Error`, naming the policy and the array, unless the run's shards can take over this saved one.
/// It reads each step's action and link, and no observation.
void check_saved_shard(const RunSpec& spec, const Batch& state);

}  // namespace troupe
