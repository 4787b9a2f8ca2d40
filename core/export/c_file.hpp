#pragma once

#include "core/algorithm/policy.hpp"
#include "core/export/policy_file.hpp"

namespace troupe {

/// One C99 file that gives the policy's greedy actions. Its names start with what C can take of `name`, and
/// its self-test has the actions of `reference`. `frames` are those of an observation that is one image.
/// Throws `UsageError` for a custom model.
std::string to_c(const ExportedPolicy& policy, Policy& reference, std::string_view name, size_t frames);

}  // namespace troupe
