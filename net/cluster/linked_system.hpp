#pragma once

#include "actors/protocols/coordination.hpp"

namespace troupe::net {

/// An actor system that talks to others over connections that it is handed. It opens no port.
class LinkedSystem {
 public:
  /// It sends heartbeats often enough for links that are cut after `timeout_seconds` of silence.
  explicit LinkedSystem(double timeout_seconds);

  caf::actor_system& system() { return system_; }

  /// Both take over the descriptor. The side that dialled is given the other's host, or throws `Error`.
  void accept(int descriptor, const NodeManagerActor& host);
  NodeManagerActor connect(int descriptor);

 private:
  struct Settings : caf::actor_system_config {
    explicit Settings(double timeout_seconds);
  };

  Settings settings_;
  caf::actor_system system_{settings_};
};

}  // namespace troupe::net
