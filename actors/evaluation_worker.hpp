#pragma once

#include "actors/protocols/coordination.hpp"
#include "actors/protocols/evaluation.hpp"

namespace troupe {

/// Plays the episodes that it is given, up to `most_episodes` at a time, and reports them.
EvaluatorActor spawn_evaluation_worker(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                       size_t index, size_t most_episodes,
                                       const CoordinatorActor& coordinator);

}  // namespace troupe
