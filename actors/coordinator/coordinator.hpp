#pragma once

#include "actors/coordinator/job_context.hpp"
#include "core/run/run_folder.hpp"

namespace troupe {

struct Ending {
  Result result;
  /// An essential node was lost or has left, so the run is not over: it should be resumed with new actors.
  bool roll_back = false;
};

/// How the coordinator reaches the program that started it. All are called on its thread.
struct CoordinatorHooks {
  Log log;
  std::function<void(const Report&)> on_report;
  std::function<void(const Report&)> on_headline;
  /// Twice a second; it may be empty.
  std::function<void(const RunStatus&)> on_status;
  /// With the last `SaveNow` that came before the checkpoint began; it may be empty.
  std::function<void(int64_t serial, const std::string& error)> on_saved;
  /// Called once, last.
  std::function<void(const Ending&)> on_end;
  /// What the run's own node has left uncounted at the end; it may be empty.
  std::function<Metrics()> leftovers = {};
  /// The answer to `CopyWeights`; it may be empty.
  std::function<void(int64_t serial, const Weights&)> on_copied = {};
  /// With the run's env steps; it may be empty.
  std::function<void(const Episode&, int64_t)> on_episode = {};
};

/// Runs a training: it has the nodes that enlist start the other actors, issues credit, writes
/// reports, gathers checkpoints and decides when to stop. No step or update passes through it.
CoordinatorActor spawn_coordinator(caf::actor_system& system, const Workplace& place,
                                   const std::shared_ptr<RunFolder>& folder, const Provisions& provisions,
                                   const CoordinatorHooks& hooks);

}  // namespace troupe
