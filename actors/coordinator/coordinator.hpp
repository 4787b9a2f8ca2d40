#pragma once

#include "actors/coordinator/crew.hpp"
#include "core/run/run_folder.hpp"

namespace troupe {

/// How the coordinator reaches the program that started it. All are called on its thread.
struct Host {
  Log log;
  std::function<void(const Report&)> on_report;
  std::function<void(const Report&)> on_headline;
  /// Called once, last. `stragglers` is true if a hung actor is still running.
  std::function<void(const Result&, bool stragglers)> on_end;
};

/// Starts a whole run: it spawns and supervises the other actors, issues credit, writes reports,
/// gathers checkpoints and decides when to stop. No step or update passes through it.
CoordinatorActor spawn_coordinator(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                   const std::shared_ptr<RunFolder>& folder, const Provisions& provisions,
                                   const Host& host);

}  // namespace troupe
