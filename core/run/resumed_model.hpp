#pragma once

#include "core/learning/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// The run to resume in this folder with: `spec`, unless the newest checkpoint has other values for options
/// under [model] that the user did not give. Then it takes those, so a changed default changes no saved
/// model.
std::shared_ptr<const RunSpec> with_saved_model(std::shared_ptr<const RunSpec> spec, const fs::path& folder,
                                                const Log& log);

/// The same for which observations are images, from the runs that `policies.NAME.from` names.
std::shared_ptr<const RunSpec> with_first_models(std::shared_ptr<const RunSpec> spec, const Log& log);

}  // namespace troupe
