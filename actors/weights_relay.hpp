#pragma once

#include "actors/protocols/sampling.hpp"

namespace troupe {

/// Keeps the newest weights and joins them to credit. It is never busy, so the learner never waits
/// for a worker, and a slow worker skips straight to the newest version.
RelayActor spawn_weights_relay(caf::actor_system& system);

}  // namespace troupe
