#pragma once

#include <array>
#include <span>

#include "core/learning/run_spec.hpp"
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
};

/// Under another value of one of these, the same weights would fit and mean something else.
inline constexpr std::array keys_that_give_weights_meaning{
    "model.activation",   "model.conv_strides", "model.squash",     "model.value_min", "model.value_max",
    "model.atom_spacing", "model.pixel_low",    "model.pixel_high", "env.action_scale"};

/// Opens one checkpoint, or the newest whole one in a run folder. `overrides` change its config, and a `from`
/// among them replaces the weights that it is for. Unless it is `trusted`, a policy with a saved module
/// throws when it is made to act.
SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log,
                        SavedRun::Use use = SavedRun::Use::playing, bool trusted = false);

/// Which of a saved run's policies gives one of this run's its first weights. Throws `Error`.
size_t source_of(const RunSpec& spec, size_t policy, const RunSpec& saved);

/// For each policy, the weights that its `from` names, or an empty batch. Throws `UsageError`.
std::vector<Batch> load_first_weights(const RunSpec& spec, const Log& log);

/// For each policy that is not frozen, those of the saved run's policy of its name, or of its only one.
/// Throws `UsageError`.
std::vector<Batch> load_weights_from(const RunSpec& spec, const fs::path& path, const Log& log);

/// Throws `Error`, naming both, if an action has other bounds than in a checkpoint's `spaces`.
void check_same_actions(const EnvSpec& env, const std::string& saved_spaces);

}  // namespace troupe
