#pragma once

#include "actors/workplace.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// How a node's time with one coordinator ended.
struct Parting {
  Farewell farewell;
  bool took_part = false;   ///< Whether it had all its links.
  bool stragglers = false;  ///< Whether a hung actor is still running.
};

/// How a node manager reaches the program that started it. All are called on its thread.
struct NodeManagerHooks {
  Log log;
  /// Open a link to a node, and send `Dialled`, or `Farewell` if that fails. One process never needs it.
  std::function<void(const std::string& node)> dial;
  std::function<void(const Parting&)> on_end;
  /// Ten times a second, unless the scheduler is stuck. It may be empty.
  std::function<void()> on_tick;
};

/// Runs and supervises the actors that the coordinator wants on one node. It enlists when it hears
/// of a coordinator, in a `Greeting`. It ends when that or any node that it dialled is lost, since a
/// link is never opened twice. The courier ends with it.
NodeManagerActor spawn_node_manager(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                    const std::string& name, const CourierActor& courier,
                                    const NodeManagerHooks& hooks);

}  // namespace troupe
