#pragma once

#include "core/algorithm/algorithm.hpp"
#include "core/export/policy_file.hpp"

namespace troupe {

/// Records how the policy acts at this moment, on the keys that it sees. `whole` is its part of `Weights`.
/// Throws `UsageError` for an algorithm that is not written on the graph and has no greedy rule.
ExportedPolicy export_policy(const Algorithm& algorithm, const PolicySpec& trained, const Batch& whole,
                             const Clock& clock = {});

}  // namespace troupe
