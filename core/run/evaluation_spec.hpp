#pragma once

#include "core/spec/run_spec.hpp"

namespace troupe {

/// The spec that a run's policies are evaluated by. With `evaluation.env` it makes that environment, and
/// throws `UsageError` unless the policies fit it; without, it is null.
std::shared_ptr<const RunSpec> evaluation_spec(const RunSpec& spec);

}  // namespace troupe
