#pragma once

// Networks as an exported policy describes them. docs/export.md has the format.

#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/data/batch.hpp"
#include "core/data/space.hpp"
#include "core/model/network_spec.hpp"

namespace troupe {

nlohmann::json networks_to_json(std::span<const NetworkSpec> networks);
/// The first takes the observation, and each later one the outputs of the last.
std::vector<NetworkSpec> networks_from_json(const nlohmann::json& networks, const Space& observation);

/// Those that a description of format 1 means, with these tensors, as `networks_to_json` says them.
nlohmann::json networks_of_format1(const nlohmann::json& description, const Batch& tensors);

}  // namespace troupe
