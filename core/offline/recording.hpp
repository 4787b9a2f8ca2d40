#pragma once

#include "core/checkpoint/saved_run.hpp"
#include "core/rollout/player.hpp"

namespace troupe {

struct RecordingPlan {
  size_t policy = 0;  ///< Whose agents' steps are kept.
  Behaviour behaviour = Behaviour::greedy;
  int64_t seed = 0;
  /// It ends with whichever is reached first. The last episode is truncated to give exactly `steps`.
  size_t episodes = SIZE_MAX;
  size_t steps = SIZE_MAX;
  /// With one, its environment is given the same seeds and actions, and the table has what that shows and
  /// pays.
  const RunSpec* student = nullptr;
};

/// Plays episodes one after another, and returns a data set's table. Random play needs no weights.
/// Throws `Error` if a student's episodes go otherwise than the run's.
Batch record_episodes(const SavedRun& run, const RecordingPlan& recording);

}  // namespace troupe
