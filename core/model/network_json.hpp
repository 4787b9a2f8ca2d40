#pragma once

// Networks as JSON, for exported policies and imported modules. docs/export.md has the format.

#include <nlohmann/json_fwd.hpp>

#include "core/model/network_spec.hpp"

namespace troupe {

/// As it acts.
nlohmann::json network_to_json(const NetworkSpec& network);
NetworkSpec network_from_json(const nlohmann::json& described);

/// The layer that `tensors`, `acting` and any `training` describe. Its tensors start from `first_values`, one
/// after another, as far as those go.
Value described_layer(const Scope& s, const Value& x, const nlohmann::json& described,
                      std::span<const float> first_values = {});

}  // namespace troupe
