#pragma once

#include "actors/wire.hpp"
#include "core/reporting/status.hpp"

namespace troupe {

/// Asks whether an actor has started and still reads its mailbox.
struct Ping {
  size_t child = 0;
  auto fields() { return std::tie(child); }
};

struct Pong {
  size_t child = 0;
  Vitals vitals;
  auto fields() { return std::tie(child, vitals); }
};

/// An actor's note to itself to go on with long work. It works in slices, so that pings, polls and
/// the order to quit get through.
struct Continue {};

constexpr double slice_seconds = 0.02;

/// An actor's own timer.
struct Tick {};

constexpr std::chrono::milliseconds tick_period{100};

/// What every actor under a node's host can do.
using SupervisedActor = caf::typed_actor<Answers<Ping, Pong>>;

inline Pong answer_ping(const Ping& ping, const Vitals& vitals = {}) {
  return {ping.child, vitals};
}

}  // namespace troupe
