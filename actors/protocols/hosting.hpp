#pragma once

#include "actors/protocols/carrying.hpp"
#include "actors/protocols/replay.hpp"

namespace troupe {

struct Dialled;
struct Greet;
struct Greeting;

/// An actor for a node to run.
struct Job {
  Role role = Role::worker;
  size_t index = 0;
  int64_t generation = 0;
  int64_t restarts = 0;  ///< A worker's earlier lives.
  size_t episodes = 0;   ///< The most that an evaluation worker is given at once.
  ReplayActor shard;     ///< Where a worker sends its fragments.
  size_t on_node = 0;    ///< A learner's number among its node's.

  /// Such as `worker 3`.
  std::string name() const;
  auto fields() { return std::tie(role, index, generation, restarts, episodes, shard, on_node); }
};

/// Start a job, and send `Spawned` when it is ready or `JobFailed` whenever it dies or hangs.
struct Spawn {
  int64_t id = 0;
  Job job;
  auto fields() { return std::tie(id, job); }
};

struct Dismiss {
  int64_t id = 0;
  auto fields() { return std::tie(id); }
};

/// Link to these nodes too, and send `Linked` or `LinkLost` for each.
struct Dial {
  std::vector<std::string> nodes;
  std::vector<std::string> sessions = {};  ///< Which of each node's is meant: see `session_of`.
  std::vector<std::string> addresses = {};
  auto fields() { return std::tie(nodes, sessions, addresses); }
};

/// This node could not open a link.
struct Unreached {
  std::string node;
  std::string why;
  auto fields() { return std::tie(node, why); }
};

/// Names a node's session by its manager, alike on every node. A handle would not do: CAF would route through
/// whoever passed it on.
inline std::string session_of(const caf::actor_addr& manager) {
  return std::to_string(manager.id()) + "@" + to_string(manager.node());
}

/// Dismiss every job and quit.
struct Farewell {
  enum class Then : uint8_t {
    finish,
    rejoin,
    fail,  ///< The run has failed, or this node's part in it. Its supervisor may start it again.
  };
  Then then = Then::finish;
  std::string reason;
  auto fields() { return std::tie(then, reason); }
};

/// Ask the coordinator for a `Farewell`.
struct Leave {};

using NodeManagerActor = caf::typed_actor<Takes<Dialled>, Answers<Greet, Greeting>, Takes<Greeting>,
                                          Takes<Dial>, Takes<Spawn>, Takes<Dismiss>, Takes<Farewell>,
                                          Takes<Leave>, Takes<Pong>, Takes<Tick>, Takes<Unreached>>;

/// This node has opened a link, and that is the manager at its other end.
struct Dialled {
  std::string node;
  NodeManagerActor host;
  auto fields() { return std::tie(node, host); }
};

/// The first message on a link.
struct Greet {
  CourierActor courier;
  auto fields() { return std::tie(courier); }
};

}  // namespace troupe
