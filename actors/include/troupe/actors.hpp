#pragma once

// For a program with CAF actors of its own: `Run`, `Subscriber`, and the typed actors with their
// protocols. Link `Troupe::troupe`.

#include <future>

#include <troupe/trainer.hpp>

#include "actors/coordinator/coordinator.hpp"
#include "actors/protocols/carrying.hpp"
#include "actors/protocols/evaluation.hpp"
#include "actors/protocols/inference.hpp"
#include "actors/protocols/sampling.hpp"
#include "actors/workplace.hpp"
#include "core/rollout/fragment_source.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Samples a fragment for each credit and sends it to `shard`, or to `gradients` if that is given. With
/// `inference`, which must be in the same actor system, it only steps the environments.
WorkerActor spawn_rollout_worker(caf::actor_system& system, const Workplace& place, const WorkerId& id,
                                 const ReplayActor& shard, const GradientActor& gradients,
                                 const InferenceActor& inference = {});

/// Chooses the actions of all a node's workers, in batches, on a device that it owns.
InferenceActor spawn_inference(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                               const std::string& device, size_t threads = 1);

/// The second half of a worker that computes gradients, with a model of its own, so that the first
/// half can go on sampling. It sends the gradients to `shard`.
GradientActor spawn_gradient_worker(caf::actor_system& system, const Workplace& place,
                                    const ReplayActor& shard, const std::string& device = "cpu");

/// One `ReplayShard`: fragments in, draws to the learner, receipts to the coordinator.
ReplayActor spawn_replay_buffer(caf::actor_system& system, const Workplace& place, size_t index);

/// One `UpdatePath`, on the device that the config gives its rank unless another is named. It does nothing
/// until it is sent `Join`.
LearnerActor spawn_learner(caf::actor_system& system, const Workplace& place, size_t rank, int64_t generation,
                           const std::string& device = "");

/// Plays the episodes that it is given, up to `most_episodes` at a time, and reports them.
EvaluatorActor spawn_evaluation_worker(caf::actor_system& system, const Workplace& place, size_t index,
                                       size_t most_episodes);

/// Keeps the newest weights and joins them to credit. It is never busy, so the learner never waits
/// for a worker, and a slow worker skips straight to the newest version. If it is `eager`, workers that hold
/// their credit are sent each version too.
RelayActor spawn_weights_relay(caf::actor_system& system, bool eager = false);

/// No piece is larger, and at most `pieces_in_flight` are on their way to one actor.
constexpr size_t piece_bytes = 1 << 20;
constexpr size_t pieces_in_flight = 4;

/// Carries a node's messages to other nodes, the large ones in pieces. So they delay no message to
/// another actor, are never copied whole into a socket's buffer, and may pass CAF's limit of 4 GB.
CourierActor spawn_courier(caf::actor_system& system);

/// How a node's time with one coordinator ended.
struct Parting {
  Farewell farewell;
  bool took_part = false;   ///< Whether it had all its links.
  bool stragglers = false;  ///< Whether a hung actor is still running.
};

/// How a node manager reaches the program that started it. All are called on its thread.
struct NodeManagerHooks {
  Log log;
  /// Open a link to a node, and send `Dialled`, or `Unreached` if that fails. One process never needs it.
  std::function<void(const std::string& node, const std::string& address)> dial;
  std::function<void(const Parting&)> on_end;
  /// Ten times a second, unless the scheduler is stuck. It may be empty.
  std::function<void()> on_tick;
  decltype(Workplace::on_update) on_update = {};
  size_t threads = 0;  ///< As in `Trainer::Options`.
};

/// Runs and supervises the actors that the coordinator wants on one node. It enlists when it hears
/// of a coordinator, in a `Greeting`. It ends when that is lost, and reports any other link that it loses.
/// The courier ends with it.
NodeManagerActor spawn_node_manager(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                    const NodeEntry& node, const CourierActor& courier,
                                    const NodeManagerHooks& hooks);

/// Each may be empty: see `CoordinatorHooks`.
struct RunHooks {
  std::function<void(const RunStatus&)> on_status;
  std::function<void(int64_t serial, const std::string& error)> on_saved;
  std::function<void()> on_end;
  decltype(Workplace::on_update) on_update = {};
  std::string place = {};  ///< Where drivers meet the run, if that is not by the name of its folder.
  std::function<void(int64_t serial, const Weights&)> on_copied = {};
};

/// A coordinator and the manager of its own node, in an actor system that somebody else owns.
class Run {
 public:
  using Hooks = RunHooks;

  /// Throws `UsageError` as `Trainer` does, before it spawns anything. Any first weights in `provisions` go
  /// over those of the checkpoint.
  Run(caf::actor_system& system, const std::shared_ptr<const RunSpec>& given, const Trainer::Options& options,
      const Hooks& hooks = {}, Provisions provisions = {});

  const CoordinatorActor& coordinator() const { return coordinator_; }
  /// What other nodes link to.
  const NodeManagerActor& manager() const { return manager_; }

  const std::shared_ptr<const Folder>& folder() const { return folder_; }

  /// Any thread may call it.
  void interrupt() const { caf::anon_send(coordinator_, Interrupt{}); }
  const Ending& wait() const { return ending_.get(); }
  /// Waits too. Whether a hung actor is still running, which keeps its system from being destroyed.
  bool has_stragglers() const { return stragglers_.get(); }

 private:
  std::shared_ptr<const Folder> folder_;
  CoordinatorActor coordinator_;
  NodeManagerActor manager_;
  std::shared_future<Ending> ending_;
  std::shared_future<bool> stragglers_;
};

}  // namespace troupe
