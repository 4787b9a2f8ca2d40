#pragma once

#include <array>
#include <span>

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Trained policies, ready to act.
struct SavedRun {
  /// For its policies alone, no Python is run. An environment is made only if the checkpoint has no spaces.
  /// For its settings, likewise, and no weights are read.
  enum class Use : uint8_t { playing, policies, settings };

  std::shared_ptr<const RunSpec> spec;
  Weights weights;                              ///< The whole models.
  std::vector<Episode> training_episodes = {};  ///< The last of them.
  fs::path folder = {};                         ///< The run's.
  std::string config = {};                      ///< As it was saved, with its environment.
  std::string spaces = {};                      ///< Likewise, as JSON.

  /// A setting of that environment which is 1 by default, such as `env.action_repeat`.
  size_t env_count(const char* key) const;
};

/// Opens one checkpoint, or the newest whole one in a run folder. `overrides` change its config, and a `from`
/// among them replaces the weights that it is for. `trusted` vouches for its code, for good.
/// Without `Trust`, a policy with a saved module throws when it is made to act.
SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log,
                        SavedRun::Use use = SavedRun::Use::playing, bool trusted = false);

/// The newest weights of the run that this process has trained with `spec`.
SavedRun open_own_run(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, const Log& log);

/// Which of a saved run's policies gives one of this run's its first weights. Throws `Error`.
size_t source_of(const RunSpec& spec, size_t policy, const RunSpec& saved);

/// The weights that a saved run gives one of this run's policies. `key` is the setting that names the path,
/// if one does. Throws `UsageError`.
Batch take_policy(const RunSpec& spec, size_t index, const std::string& path, const std::string& key,
                  const Log& log);

}  // namespace troupe
