#pragma once

#include <functional>
#include <memory>

#include "core/learning/run_spec.hpp"
#include "core/run/run_folder.hpp"

namespace troupe {

/// One training run, with every actor in this process. It opens no port and prints nothing.
class Trainer {
 public:
  struct Options {
    fs::path folder;
    Start start = Start::fresh;
    /// These are called on one of the run's threads, and hold up its credit until they return.
    Log log = [](Severity, const std::string&) {};
    std::function<void(const Report&)> on_report = [](const Report&) {};
    /// Ten times a second, with only the counts and the return.
    std::function<void(const Report&)> on_headline = [](const Report&) {};
  };

  /// Starts training. Throws `UsageError` if it lacks memory, a device or its data, or cannot use the folder.
  Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options);
  /// Interrupts the run if it is still going, and waits for it.
  ~Trainer();

  /// Asks the run to save a checkpoint and end. Any thread may call it.
  void interrupt();

  /// Waits for the run to end. A failure is in the result, not thrown.
  const Result& wait();

 private:
  struct Runtime;
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace troupe
