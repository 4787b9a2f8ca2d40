#pragma once

// Training inside your own program: `Trainer`, and `Driver` for entities that you step yourself.
// Link `Troupe::troupe` or `Troupe::shared`.

#include <functional>
#include <memory>
#include <optional>

#include <troupe/driver.hpp>

#include "core/run/run_folder.hpp"
#include "core/spec/run_spec.hpp"

#ifndef TROUPE_SHARED
namespace caf {
class actor;
class actor_system;
}  // namespace caf
#endif

namespace troupe {

class TrainerRuntime;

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
#ifdef TROUPE_SHARED
    std::nullptr_t system = nullptr;
#else
    /// An actor system that outlives this. Without one, it has its own.
    caf::actor_system* system = nullptr;
#endif
    /// The most threads that may compute; 0 for those that `workers.count` and `learners.threads` ask for.
    size_t threads = 0;
    /// As `on_report` is, for each training episode, with the env steps of the run by then. It may be empty.
    std::function<void(const Episode&, int64_t env_steps)> on_episode = {};
  };

  /// Starts training. Throws `UsageError` if it lacks memory, threads, a device or its data, or cannot use
  /// the folder.
  Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options);
  /// Interrupts the run if it is still going, and waits for it unless `stop` has given up.
  virtual ~Trainer();

  /// With any changes. Each that this gives lasts as long as the trainer.
  const std::shared_ptr<const RunSpec>& spec() const;
  /// The last known value of each metric.
  Report latest() const;
#ifndef TROUPE_SHARED
  /// An actor of `Options::system` that takes what a `Subscriber` does is sent weights and reports, until it
  /// or the run ends.
  void subscribe(const caf::actor& subscriber);
#endif

  // Each of these that takes `seconds` throws `Error` if it fails or takes longer.

  /// Returns once a checkpoint that began after this call, or the run's last, is on the disk.
  void checkpoint(double seconds);
  /// Returns once learning has stopped, at a checkpoint. Drivers go on acting, and their steps are dropped.
  /// A run that is stopped while paused is paused when it is resumed.
  void pause(double seconds);
  void resume();
  /// Each setting is `key=value`, for a number or a schedule: of every policy, or as
  /// `policies.NAME.algorithm.KEY` of one. The run saves a checkpoint, and goes on from that with new actors.
  /// Throws `UsageError`, and changes nothing, if a setting is wrong.
  void change(const std::vector<std::string>& settings, double seconds);
  /// Goes on in the same way, with the weights and normalisers of a run, a checkpoint or a policy that was
  /// exported as safetensors.
  void load_weights(const fs::path& run, double seconds);
  /// Writes the policy as it is now, as `.safetensors` or `.onnx`. Readers never see a part of it.
  void export_policy(const fs::path& file, double seconds, const std::string& policy = "");

  /// Asks the run to save a checkpoint and end.
  void interrupt();
  /// Waits for the run to end. A failure is in the result, not thrown.
  const Result& wait();
  std::optional<Result> wait_for(double seconds);
  /// Interrupts, and waits no longer than this. If that gives nothing, the run is left to end in the
  /// background, and begins no more calls to the options' functions. Its environments may still be
  /// stepped, so whatever those use must then stay alive.
  std::optional<Result> stop(double seconds);

 protected:
  explicit Trainer(std::unique_ptr<TrainerRuntime> runtime);

 private:
  friend class Driver;
  std::unique_ptr<TrainerRuntime> runtime_;
};

}  // namespace troupe
