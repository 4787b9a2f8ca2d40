#pragma once

// A record's nodes as JSON. docs/export.md has the format.

#include <nlohmann/json_fwd.hpp>

#include "core/graph/record.hpp"

namespace troupe::graph {

/// Gives the name by which a node refers to a tensor, a network or a column, or else nothing.
using NameOf = std::function<std::string(const Node&)>;

/// Its `outputs`, and the `nodes` that they need.
nlohmann::json record_to_json(const Record& record, const NameOf& name_of);

/// Makes a node that refers to something outside the record. For any other it gives nothing.
using Resolve = std::function<std::optional<Value>(const Node& node, const std::string& name)>;

/// Adds a list of `nodes` to the record, and gives each one's value. Throws `Error` or nlohmann's exception
/// for any that no back end could run.
std::vector<Value> add_nodes(Record& record, const nlohmann::json& nodes, const Resolve& resolve);

Shape shape_from_json(const nlohmann::json& list);
/// The one at a place that a file gives.
Value value_at(const std::vector<Value>& values, const nlohmann::json& place);

}  // namespace troupe::graph
