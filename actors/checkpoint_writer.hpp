#pragma once

#include "actors/protocols/saving.hpp"

namespace troupe {

/// Writes checkpoints into a run's folder, so that training need not wait for the disk.
WriterActor spawn_checkpoint_writer(caf::actor_system& system, const fs::path& run_folder, size_t keep);

}  // namespace troupe
