#pragma once

#include "actors/protocols/carrying.hpp"

namespace troupe {

/// No piece is larger, and at most `pieces_in_flight` are on their way to one actor.
constexpr size_t piece_bytes = 1 << 20;
constexpr size_t pieces_in_flight = 4;

/// Carries a node's messages to other nodes, the large ones in pieces. So they delay no message to
/// another actor, are never copied whole into a socket's buffer, and may pass CAF's limit of 4 GB.
CourierActor spawn_courier(caf::actor_system& system);

}  // namespace troupe
