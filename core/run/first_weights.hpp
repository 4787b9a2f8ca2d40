#pragma once

// Weights that a run takes from another run, a checkpoint or an exported policy. Each throws `UsageError`.

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// For each policy, the weights that its `from` names, or an empty batch.
std::vector<Batch> load_first_weights(const RunSpec& spec, const Log& log);

/// For each policy that is not frozen, those of the saved run's policy of its name, or of its only one.
std::vector<Batch> load_weights_from(const RunSpec& spec, const fs::path& run, const Log& log);

/// An export has only what one policy acts with. That goes over the whole weights of the policy of its name,
/// or of the only one; the others get empty batches.
std::vector<Batch> load_export_over(const RunSpec& spec, const fs::path& file, const Weights& whole);

/// Those that gave an exported policy its model, each with its text.
std::map<std::string, std::string> settings_of_export(const fs::path& file);

}  // namespace troupe
