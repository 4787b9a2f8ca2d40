#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <toml++/toml.h>

#include "core/options/options.hpp"
#include "core/support/files.hpp"
#include "core/support/text.hpp"

namespace troupe {

/// Converts a node to an option's type. Each `into` is false where the value does not fit.
struct Conversion {
  const Option& option;
  fs::path base;  ///< Where relative paths start.

  static std::optional<int64_t> whole(const toml::node& node) {
    if (const auto* integer = node.as_integer()) return integer->get();
    const auto* real = node.as_floating_point();
    if (real && std::abs(real->get()) <= 0x1p53 && real->get() == std::floor(real->get())) {
      return static_cast<int64_t>(real->get());
    }
    return std::nullopt;
  }

  static bool into(const toml::node& node, bool& field) {
    if (node.is_boolean()) field = node.as_boolean()->get();
    return node.is_boolean();
  }

  template <std::integral T>
  bool into(const toml::node& node, T& field) const {
    const auto number = whole(node);
    if (!number || !std::in_range<T>(*number) || !option.admits(static_cast<double>(*number))) return false;
    field = static_cast<T>(*number);
    return true;
  }

  bool into(const toml::node& node, Count& field) const {
    field = Count{option.usual_count, node.is_string()};
    return field.is_auto ? equal_ignoring_case(node.as_string()->get(), "auto") : into(node, field.number);
  }

  bool into(const toml::node& node, double& field) const {
    if (!node.is_number()) return false;
    field =
        node.is_integer() ? static_cast<double>(node.as_integer()->get()) : node.as_floating_point()->get();
    return option.admits(field);
  }

  bool into(const toml::node& node, std::string& field) const {
    if (!node.is_string()) return false;
    field = node.as_string()->get();
    const bool looked_up = option.is_program && field.find('/') == std::string::npos;
    if (option.is_path && !looked_up && !field.empty())
      field = fs::absolute(base / local_path(with_raw_bytes(field))).lexically_normal().string();
    for (const std::string& choice : option.choices) {
      if (!equal_ignoring_case(choice, field)) continue;
      field = choice;
      return true;
    }
    return option.choices.empty();
  }

  bool into(const toml::node& node, Schedule& field) const {
    double value = 0;
    if (!node.is_array()) {
      const bool fits = into(node, value);
      field = Schedule(value);
      return fits;
    }
    std::vector<Schedule::Point> points;
    for (const toml::node& item : *node.as_array()) {
      const toml::array* pair = item.as_array();
      if (!pair || pair->size() != 2 || !into((*pair)[1], value)) return false;
      const auto steps = whole((*pair)[0]);
      if (!steps || *steps <= (points.empty() ? -1 : points.back().env_steps)) return false;
      points.push_back({*steps, value});
    }
    if (points.empty()) return false;
    field = Schedule(std::move(points));
    return true;
  }

  /// A table's values have keys of their own, so this is only ever given something else.
  static bool into(const toml::node& /*node*/, FreeTable& /*field*/) { return false; }

  template <class T>
  bool into(const toml::node& node, std::optional<T>& field) const {
    return into(node, field.emplace());
  }

  template <class T>
  bool into(const toml::node& node, std::vector<T>& field) const {
    field.clear();
    if (!node.is_array()) return std::is_same_v<T, std::string> && into(node, field.emplace_back());
    const size_t items = node.as_array()->size();
    if (option.length > 0 && items > 0 && items != option.length) return false;
    return std::ranges::all_of(*node.as_array(),
                               [&](const toml::node& item) { return into(item, field.emplace_back()); });
  }
};

}  // namespace troupe
