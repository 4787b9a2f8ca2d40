#pragma once

#include "actors/protocols/evaluation.hpp"
#include "actors/workplace.hpp"

namespace troupe {

/// Plays the episodes that it is given, up to `most_episodes` at a time, and reports them.
EvaluatorActor spawn_evaluation_worker(caf::actor_system& system, const Workplace& place, size_t index,
                                       size_t most_episodes);

}  // namespace troupe
