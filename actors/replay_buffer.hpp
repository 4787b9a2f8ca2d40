#pragma once

#include "actors/workplace.hpp"

namespace troupe {

/// One `ReplayShard`: fragments in, draws to the learner, receipts to the coordinator.
ReplayActor spawn_replay_buffer(caf::actor_system& system, const Workplace& place, size_t index);

}  // namespace troupe
