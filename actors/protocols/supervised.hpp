#pragma once

#include "actors/wire.hpp"

namespace troupe {

/// Asks whether an actor has started and still reads its mailbox.
struct Ping {
  size_t child = 0;
  auto fields() { return std::tie(child); }
};

struct Pong {
  size_t child = 0;
  auto fields() { return std::tie(child); }
};

/// An actor's note to itself to go on with long work. It works in slices, so that pings, polls and
/// the order to quit get through.
struct Continue {};

constexpr double slice_seconds = 0.02;

/// What every actor under the coordinator can do.
using SupervisedActor = caf::typed_actor<Answers<Ping, Pong>>;

inline Pong answer_ping(const Ping& ping) {
  return {ping.child};
}

}  // namespace troupe
