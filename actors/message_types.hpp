#pragma once

#include <vector>

#include "actors/wire.hpp"

namespace troupe {

/// Lets an actor system send every message of every protocol to another.
void register_messages(caf::actor_system_config& config);

/// The arrays in one of those messages, always in the same order.
std::vector<Array*> arrays_in(caf::message& message);

}  // namespace troupe
