#pragma once

// Training inside your own program: `Trainer`, and `Driver` for entities that you step yourself.
// Link `Troupe::troupe`.

#include <functional>
#include <memory>
#include <optional>

#include "core/learning/run_spec.hpp"
#include "core/run/run_folder.hpp"

namespace caf {
class actor;
class actor_system;
}  // namespace caf

namespace troupe {

/// One training run, with every actor in this process. Any thread may use it, but none that its actors
/// need: an actor of the same system that waits for the run must be detached.
class Trainer {
 public:
  struct Options {
    fs::path folder;
    Start start = Start::fresh;
    /// These are called on the run's threads, one at a time, and hold up its credit until they return.
    /// They may call `interrupt` and `latest`, but nothing that waits for the run.
    Log log = [](Severity, const std::string&) {};
    std::function<void(const Report&)> on_report = [](const Report&) {};
    /// Ten times a second, with only the counts and the return.
    std::function<void(const Report&)> on_headline = [](const Report&) {};
    /// An actor system that outlives this. Without one, it has its own.
    caf::actor_system* system = nullptr;
    /// The most threads that may compute; 0 for one for each actor that does.
    size_t threads = 0;
  };

  /// Starts training. Throws `UsageError` if it lacks memory, threads, a device or its data, or cannot use
  /// the folder.
  Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options);
  /// Interrupts the run if it is still going, and waits for it unless `stop` has given up.
  ~Trainer();

  const std::shared_ptr<const RunSpec>& spec() const;
  /// The last known value of each metric.
  Report latest() const;
  /// An actor of `Options::system` that takes what a `Subscriber` does is sent weights and reports, until it
  /// or the run ends.
  void subscribe(const caf::actor& subscriber);

  /// Returns once a checkpoint that began after this call, or the run's last, is on the disk. Throws `Error`
  /// if that fails or takes longer.
  void checkpoint(double seconds);

  /// Asks the run to save a checkpoint and end.
  void interrupt();
  /// Waits for the run to end. A failure is in the result, not thrown.
  const Result& wait();
  std::optional<Result> wait_for(double seconds);
  /// Interrupts, and waits no longer than this. If that gives nothing, the run is left to end in the
  /// background, and begins no more calls to the options' functions. Its environments may still be
  /// stepped, so whatever those use must then stay alive.
  std::optional<Result> stop(double seconds);

 private:
  struct Runtime;
  std::unique_ptr<Runtime> runtime_;
};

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
