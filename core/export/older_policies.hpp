#pragma once

// Exported policies of formats 1 and 2, which list their layers and say how the outputs become an action.

#include <nlohmann/json_fwd.hpp>

#include "core/export/policy_file.hpp"

namespace troupe {

/// Gives the policy, which has its agent, rule and tensors, its networks and the record of its action.
void read_layers(const nlohmann::json& description, bool is_format1, ExportedPolicy& policy);

/// The greedy action by the model's `GreedyRule`.
Value action_by_rule(Graph& g);

}  // namespace troupe
