#pragma once

#include <future>

#include "actors/coordinator/coordinator.hpp"
#include "actors/embedding/trainer.hpp"
#include "actors/node_manager.hpp"

namespace troupe {

/// A coordinator and the manager of its own node, in an actor system that somebody else owns.
class Run {
 public:
  /// Each may be empty: see `CoordinatorHooks`.
  struct Hooks {
    std::function<void(const RunStatus&)> on_status;
    std::function<void(int64_t serial, const std::string& error)> on_saved;
    std::function<void()> on_end;
  };

  /// Throws `UsageError` as `Trainer` does, before it spawns anything.
  Run(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec, const Trainer::Options& options,
      const Hooks& hooks = {});

  const CoordinatorActor& coordinator() const { return coordinator_; }
  /// What other nodes link to.
  const NodeManagerActor& manager() const { return manager_; }
  /// Its earlier name.
  const NodeManagerActor& host() const { return manager_; }

  /// Any thread may call it.
  void interrupt() const { caf::anon_send(coordinator_, Interrupt{}); }
  const Ending& wait() const { return ending_.get(); }
  /// Waits too. Whether a hung actor is still running, which keeps its system from being destroyed.
  bool has_stragglers() const { return stragglers_.get(); }

 private:
  CoordinatorActor coordinator_;
  NodeManagerActor manager_;
  std::shared_future<Ending> ending_;
  std::shared_future<bool> stragglers_;
};

}  // namespace troupe
