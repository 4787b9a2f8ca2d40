#pragma once

#include "actors/protocols/replay.hpp"
#include "actors/protocols/sampling.hpp"
#include "core/rollout/sampler.hpp"

namespace troupe {

/// Samples a fragment for each credit and sends it to `shard`.
WorkerActor spawn_rollout_worker(caf::actor_system& system, std::shared_ptr<const RunSpec> spec, WorkerId id,
                                 ReplayActor shard);

}  // namespace troupe
