#pragma once

// Spaces as JSON, for checkpoints, the Python bridge and simulators. docs/simulators.md has the form.

#include <nlohmann/json_fwd.hpp>
#include <troupe/env.hpp>

namespace troupe {

/// Each throws `Error`, saying what is wrong. `field` names the space there.
Space space_from_json(const nlohmann::json& description, const std::string& field);
EnvSpec env_spec_from_json(std::string_view text);

nlohmann::json space_to_json(const Space& space);
std::string env_spec_to_json(const EnvSpec& spec);

}  // namespace troupe
