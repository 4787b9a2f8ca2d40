#pragma once

// For entities that you step yourself. Link `Troupe::troupe` or `Troupe::shared`.

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include <troupe/env.hpp>

namespace troupe {

class Trainer;

/// Lets the host's own tick play the episodes of a run with `env.id = "host"`. It has a copy of each policy
/// and belongs to one thread; other threads can have drivers of their own. It waits for nothing unless
/// `env.when_full` says so. While there is no run, it goes on acting on the last weights that it got, and
/// it feeds any trainer of this process that resumes in the same folder.
class Driver {
 public:
  using Entity = uint64_t;

  /// Greedy steps are not learnt from.
  enum class Actions : uint8_t { exploring, greedy };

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
  /// Only acts, on the weights of a run folder or a checkpoint. Throws `UsageError`.
  explicit Driver(const std::filesystem::path& run, Actions usual = Actions::greedy);
  /// Truncates the open episodes, and hands over their steps.
  ~Driver();

  /// Feeds this trainer from its next weights on, and until then acts as before. It does not wait. Entities
  /// then explore, unless they are told otherwise. Throws `UsageError` if its kinds or spaces are others.
  void join(Trainer& trainer);
  /// For a driver that only acts: a run, a checkpoint, or one policy as safetensors. Open episodes go on.
  /// Throws `UsageError` unless the weights fit.
  void load_weights(const std::filesystem::path& run);

  /// Begins an episode for an entity of one of `env.kinds`. Throws as `observe` does, or if it has one open.
  void begin(Entity entity, std::string_view kind, const Observation& first);
  /// What an entity sees, and what its last action has earned. Where there is one kind, an entity that is
  /// new, or whose episode has ended, begins one. `terminated` or `truncated` ends it. Throws `Error`, and
  /// changes nothing, if a value is unsound or the entity is still waiting for an action.
  void observe(Entity entity, const Observation& observation, float reward = 0,
               AgentStatus status = AgentStatus::acting);
  /// For the rest of the entity's open episode.
  void choose(Entity entity, Actions actions);
  /// One call to each policy, for every entity that is waiting. The actions last until the next call.
  std::span<const Action> act();
  /// For an entity that has gone without an outcome: its episode is truncated where it was last acted on.
  void remove(Entity entity);

  /// Hands over its steps now. `act` does so after `env.flush_seconds`.
  void flush();
  /// The fragments that wait for the learner, of at most `env.queue`.
  size_t queued() const;
  /// The steps of the run's drivers in this process that were not learnt from, since its queue was full.
  int64_t dropped() const;
  /// The learner's updates behind the weights in use.
  int64_t updates() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace troupe
