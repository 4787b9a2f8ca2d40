#pragma once

#include "actors/workplace.hpp"

namespace troupe {

/// The second half of a worker that computes gradients, with a model of its own, so that the first
/// half can go on sampling. It sends the gradients to `shard`.
GradientActor spawn_gradient_worker(caf::actor_system& system, const Workplace& place,
                                    const ReplayActor& shard);

}  // namespace troupe
