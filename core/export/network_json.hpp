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

/// The keys by which format 1 describes networks. It has no way to say some of them.
nlohmann::json format1_keys(std::span<const NetworkSpec> networks);
/// What those keys mean, with these tensors, as `networks_to_json` says it.
nlohmann::json networks_of_format1(const nlohmann::json& description, const Batch& tensors);
/// Whether they mean just these networks.
bool fits_format1(std::span<const NetworkSpec> networks, const nlohmann::json& description,
                  const Batch& tensors);

}  // namespace troupe
