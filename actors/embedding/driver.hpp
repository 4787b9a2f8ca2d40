#pragma once

#include "actors/embedding/trainer.hpp"

namespace troupe {

/// Lets the host's own tick play the episodes of a run with `env.id = "host"`. It has a copy of the policy
/// and belongs to one thread; other threads can have drivers of their own. It waits for nothing unless
/// `env.when_full` says so. Once the run is over, it goes on acting on the last weights that it got.
class Driver {
 public:
  using Entity = uint64_t;

  struct Action {
    Entity entity;
    std::span<const float> values;  ///< In the environment's units. A choice is its index.
  };

  /// Floats, or an image's bytes; and with `env.masked`, a flag for each choice.
  struct Observation {
    Observation(std::span<const float> values, std::span<const uint8_t> allowed = {})
        : bytes(std::as_bytes(values)), mask(allowed) {}
    Observation(std::span<const uint8_t> pixels, std::span<const uint8_t> allowed = {})
        : bytes(std::as_bytes(pixels)), mask(allowed) {}

    std::span<const std::byte> bytes;
    std::span<const uint8_t> mask;
  };

  /// Waits for the run's first weights. Throws `Error` if it ends first.
  explicit Driver(Trainer& trainer);
  ~Driver();

  /// What an entity sees, and what its last action has earned. An entity that is new, or whose episode has
  /// ended, begins one. `terminated` or `truncated` ends it. Throws `Error`, and changes nothing, if a value
  /// is unsound or the entity is still waiting for an action.
  void observe(Entity entity, const Observation& observation, float reward = 0,
               Status status = Status::acting);
  /// One call to the policy, for every entity that is waiting. The actions last until the next call.
  std::span<const Action> act();
  /// For an entity that has gone without an outcome: its episode is truncated where it was last acted on.
  void remove(Entity entity);

  /// The fragments that wait for the learner, of at most `env.queue`.
  size_t queued() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace troupe
