#pragma once

#include "actors/protocols/hosting.hpp"
#include "actors/protocols/learning.hpp"
#include "actors/protocols/saving.hpp"
#include "actors/protocols/subscribing.hpp"

namespace troupe {

/// A node asks to take part.
struct Enlist {
  std::string node;
  NodeManagerActor host;
  RelayActor relay;
  /// These count only for a node that is not listed. With an address it has learners, and otherwise workers.
  std::string address = {};
  size_t count = 0;  ///< 0 for as many as the config says.
  auto fields() { return std::tie(node, host, relay, address, count); }
};

/// The sessions that the sender's node has dialled and still has links to.
struct Linked {
  std::vector<std::string> sessions;
  auto fields() { return std::tie(sessions); }
};

/// The sender's node has lost its link to a session, or could not open it. Either of the two may be at fault.
struct LinkLost {
  std::string session;
  std::string why;
  auto fields() { return std::tie(session, why); }
};

/// The sender's node has been told to stop.
struct Leaving {};

/// Twice a second, from each host of a cluster.
struct NodeReport {
  ProcessUsage usage;
  std::vector<ActorStatus> actors;
  auto fields() { return std::tie(usage, actors); }
};

struct Spawned {
  int64_t id = 0;
  SupervisedActor actor;
  auto fields() { return std::tie(id, actor); }
};

struct JobFailed {
  int64_t id = 0;
  std::string actor;
  std::string text;
  bool hung = false;
  auto fields() { return std::tie(id, actor, text, hung); }
};

/// A learner or shard has dealt with `Join`, `StartShard` or `Regroup`.
struct Ready {
  int64_t generation = 0;
  auto fields() { return std::tie(generation); }
};

/// A shard has paused for a numbered cut. Its state follows, which may take long.
struct Drained {
  int64_t cut = 0;
  auto fields() { return std::tie(cut); }
};

/// A paused shard's state.
struct ShardSaved {
  size_t shard = 0;
  Batch state;
  int64_t cut = 0;
  auto fields() { return std::tie(shard, state, cut); }
};

/// The learners have made as many updates as a key of `[stop]` allows, and will make no more.
struct LimitReached {
  std::string key;
  auto fields() { return std::tie(key); }
};

struct Evaluated {
  int64_t serial = 0;
  size_t evaluator = 0;
  Metrics metrics;
  auto fields() { return std::tie(serial, evaluator, metrics); }
};

/// Save a checkpoint as soon as no other is being saved.
struct SaveNow {
  int64_t serial = 0;
  auto fields() { return std::tie(serial); }
};

/// Pass the learner's whole weights to the host, and save nothing.
struct CopyWeights {
  int64_t serial = 0;
  auto fields() { return std::tie(serial); }
};

/// Save a checkpoint and end the run.
struct Interrupt {};

/// Save a checkpoint and end as for a rollback, so that the run goes on with new actors.
struct Reopen {};

/// While `held`, the shards stay paused after a checkpoint, and no time is counted.
struct Hold {
  bool held = false;
  auto fields() { return std::tie(held); }
};

using CoordinatorActor =
    caf::typed_actor<Takes<Enlist>, Takes<Linked>, Takes<Leaving>, Takes<NodeReport>, Takes<Spawned>,
                     Takes<JobFailed>, Takes<Ready>, Takes<Receipt>, Takes<LearnerReport>,
                     Takes<LimitReached>, Takes<ShardSaved>, Takes<LearnerSaved>, Takes<CheckpointWritten>,
                     Takes<Weights>, Takes<Evaluated>, Takes<Subscribe>, Takes<SaveNow>, Takes<Interrupt>,
                     Takes<Reopen>, Takes<Hold>, Takes<Tick>, Takes<LinkLost>, Takes<Drained>, Takes<Halted>,
                     Takes<Recalled>, Takes<CopyWeights>, Takes<Mirrored>>;

/// The answer to `Greet`.
struct Greeting {
  std::string node;
  CourierActor courier;
  CoordinatorActor coordinator;  ///< Null unless the node has enlisted with it.
  auto fields() { return std::tie(node, courier, coordinator); }
};

}  // namespace troupe
