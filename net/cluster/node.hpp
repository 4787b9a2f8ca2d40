#pragma once

#include <optional>

#include <troupe/trainer.hpp>

#include "net/cluster/questions.hpp"

namespace troupe {
class Steering;
}

namespace troupe::net {

/// One process of a cluster. It works in *sessions*, each with an actor system and links of its own.
/// When it loses the coordinator or is sent away, it ends the session and begins another: on the
/// coordinator's node, from the last checkpoint.
class Node {
 public:
  struct Outcome {
    std::optional<Result> result;  ///< On the coordinator's node, once the run has ended.
    /// A hung thread has been left behind and the run is not over: start the node again in a new process.
    bool needs_new_process = false;
    std::string failure = {};  ///< On another node: why the run has failed, or this node's part in it.
  };

  /// Opens the node's ports. Only the coordinator's node uses more of `options` than the log. `head` is in
  /// place of the coordinator's address in the config. Throws `UsageError`.
  Node(const std::shared_ptr<const RunSpec>& spec, const NodeEntry& node, const Secret& secret,
       Trainer::Options options, const std::optional<Address>& head = {});
  ~Node();

  Steering& steering() const;

  /// Takes part until the run is over or the node has left. Throws `UsageError` if it is refused, and
  /// `OutOfPatience`.
  Outcome run();

  /// Makes `run` return: the coordinator's after a checkpoint, an essential node's once its state is saved.
  /// Any thread may call it.
  void interrupt();

  /// False once the thread that runs the coordinator and the host has been stuck for
  /// `learners.timeout_seconds`. Any thread may call it.
  bool responsive() const;

 private:
  class Sessions;
  std::unique_ptr<Sessions> sessions_;
};

}  // namespace troupe::net
