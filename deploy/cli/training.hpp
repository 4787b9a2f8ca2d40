#pragma once

// What `train`, `node` and `cluster` share.

#include <troupe/trainer.hpp>

#include "deploy/cli/configs.hpp"
#include "deploy/cli/console.hpp"
#include "net/secret.hpp"

namespace troupe::cli {

/// A closed pipe or a limit on file size becomes a failed write, and not the end of the run.
void ignore_write_signals();

/// For a run whose progress goes to `display`.
Trainer::Options options_for(const fs::path& folder, bool resume, ProgressDisplay& display);
void announce(const RunSpec& spec, const fs::path& folder, ProgressDisplay& display);
/// Shows how the run ended. Throws its error.
void conclude(const Result& result, const fs::path& folder, ProgressDisplay& display);

struct Finish {
  int status = 0;
  Result result;
  std::shared_ptr<const RunSpec> spec;  ///< With all that the run decided.
};

/// Trains in this process with progress on the screen, until the run ends or a signal ends it.
Finish watch_training(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, bool resume);

/// To a terminal, a summary and what to try next. To anything else, JSON.
void print_outcome(const RunSpec& spec, const Result& result, const fs::path& folder);

}  // namespace troupe::cli
