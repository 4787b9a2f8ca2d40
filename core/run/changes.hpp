#pragma once

// Settings that are changed while a run goes on. `changes.jsonl` in its folder has a line for each.

#include "core/checkpoint/tally.hpp"
#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Each setting is `key=value`. Throws `UsageError` unless all are numbers that leave the model as it is.
std::shared_ptr<const RunSpec> with_changes(const std::shared_ptr<const RunSpec>& spec,
                                            std::span<const std::string> settings);

/// A change of a setting is for every policy, so this adds one for each that has a value of its own, unless
/// the settings name that.
std::vector<std::string> for_every_policy(const RunSpec& spec, std::span<const std::string> settings);

/// Of the changes that `after` has and `before` has not.
void record_changes(const fs::path& folder, const Config& before, const Config& after, int64_t env_steps);

/// With the folder's changes, except those of a setting that the user has since removed or given another
/// value, and a spent budget that makes way for another.
std::shared_ptr<const RunSpec> with_recorded_changes(const std::shared_ptr<const RunSpec>& spec,
                                                     const fs::path& folder, const Tally& tally,
                                                     const Log& log);

}  // namespace troupe
