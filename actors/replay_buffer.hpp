#pragma once

#include "actors/protocols/coordination.hpp"

namespace troupe {

/// One `ReplayShard`: fragments in, draws to `learner`, receipts to `coordinator`.
ReplayActor spawn_replay_buffer(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                size_t index, const LearnerActor& learner,
                                const CoordinatorActor& coordinator);

}  // namespace troupe
