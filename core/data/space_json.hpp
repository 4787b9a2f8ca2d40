#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/data/space.hpp"

namespace troupe {

/// The numbers in lists nested in any way, of which there must be `count`. `true` and `false` are 1
/// and 0. `field` names the value in errors.
std::vector<float> numbers_from_json(const nlohmann::json& value, size_t count, const std::string& field);

/// A value of the space, as it is stored. A Dict is an object with its keys, and a Tuple a list of its
/// parts; either may also be its numbers in order.
Array value_from_json(const nlohmann::json& value, const Space& space, const std::string& field);

}  // namespace troupe
