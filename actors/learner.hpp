#pragma once

#include "actors/protocols/coordination.hpp"

namespace troupe {

/// One `UpdatePath`, with its device. It does nothing until it is sent `Join`.
LearnerActor spawn_learner(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec, size_t rank,
                           int64_t generation, const CoordinatorActor& coordinator);

}  // namespace troupe
