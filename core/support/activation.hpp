#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace troupe {

enum class Activation : uint8_t { tanh, relu, none, elu, gelu, silu, sigmoid };

inline constexpr std::array<std::string_view, 7> activation_names{"tanh", "relu", "none",   "elu",
                                                                  "gelu", "silu", "sigmoid"};

inline std::string_view name_of(Activation activation) {
  return activation_names.at(static_cast<size_t>(activation));
}

/// The name must be one of those.
inline Activation activation_named(std::string_view name) {
  return static_cast<Activation>(std::ranges::find(activation_names, name) - activation_names.begin());
}

}  // namespace troupe
