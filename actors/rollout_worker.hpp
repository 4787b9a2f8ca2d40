#pragma once

#include "actors/workplace.hpp"
#include "core/rollout/fragment_source.hpp"

namespace troupe {

/// Samples a fragment for each credit and sends it to `shard`, or to `gradients` if that is given.
WorkerActor spawn_rollout_worker(caf::actor_system& system, const Workplace& place, const WorkerId& id,
                                 const ReplayActor& shard, const GradientActor& gradients);

}  // namespace troupe
