#pragma once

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

}  // namespace troupe
