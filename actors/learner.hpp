#pragma once

#include "actors/workplace.hpp"

namespace troupe {

/// One `UpdatePath`, with its device. It does nothing until it is sent `Join`.
LearnerActor spawn_learner(caf::actor_system& system, const Workplace& place, size_t rank,
                           int64_t generation);

}  // namespace troupe
