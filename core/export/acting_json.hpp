#pragma once

// An exported policy's networks and records as JSON.

#include <nlohmann/json_fwd.hpp>

#include "core/export/policy_file.hpp"

namespace troupe {

/// Adds `networks`, `tensors` and `records` to the description.
void write_records(const ExportedPolicy& policy, nlohmann::json& description);
/// Gives the policy, which has its agent, its model and records. Throws unless they are safe to run.
void read_records(const nlohmann::json& description, ExportedPolicy& policy);

}  // namespace troupe
