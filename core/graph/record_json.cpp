#include "core/graph/record_json.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include "core/support/json.hpp"
#include "core/support/text.hpp"

namespace troupe::graph {
namespace {

using nlohmann::json;

constexpr size_t most_nodes = 100'000;
constexpr size_t most_numbers = size_t{1} << 30;

json number_to_json(float number) {
  return std::isinf(number) ? json(number > 0 ? "inf" : "-inf") : json(number);
}

float number_from_json(const json& number) {
  return number == "inf" ? INFINITY : number == "-inf" ? -INFINITY : number.get<float>();
}

Node node_from_json(const json& described, const std::vector<Value>& earlier) {
  const auto name = described.at("op").get<std::string>();
  const std::optional<Op> op = op_named(name);
  if (!op || traits_of(*op).is_derived)
    fail("it has the unknown operation {}", in_quotes(name.substr(0, 40)));
  Node node{.op = *op,
            .shape = shape_from_json(described.at("shape")),
            .index = static_cast<size_t>(count_from_json(described.value("index", json(0)), "index")),
            .sizes = shape_from_json(described.value("sizes", json::array()))};
  for (const json& place : described.value("inputs", json::array()))
    node.inputs.push_back(value_at(earlier, place).id());
  for (const json& number : described.value("values", json::array()))
    node.values.push_back(number_from_json(number));
  return node;
}

}  // namespace

json record_to_json(const Record& record, const NameOf& name_of) {
  const std::vector<bool> needed = record.needed();
  std::vector<size_t> places(record.size());
  json nodes = json::array();
  for (Id id = 0; id < record.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = record[id];
    places[id] = nodes.size();
    json& described = nodes.emplace_back(json{{"op", traits_of(node.op).name}, {"shape", node.shape}});
    for (const Id input : node.inputs) described["inputs"].push_back(places[input]);
    for (const float number : node.values) described["values"].push_back(number_to_json(number));
    if (!node.sizes.empty()) described["sizes"] = node.sizes;
    if (const std::string name = name_of(node); !name.empty()) {
      described["name"] = name;
    } else if (node.index > 0) {
      described["index"] = node.index;
    }
  }
  json outputs = json::object();
  for (const auto& [name, id] : record.outputs) outputs[name] = places[id];
  return {{"nodes", std::move(nodes)}, {"outputs", std::move(outputs)}};
}

std::vector<Value> add_nodes(Record& record, const json& nodes, const Resolve& resolve) {
  if (!nodes.is_array() || nodes.size() > most_nodes) fail("a record must list at most {} nodes", most_nodes);
  std::vector<Value> values;
  size_t numbers = 0;
  for (const json& described : nodes) {
    const Node node = node_from_json(described, values);
    const std::optional<Value> resolved = resolve(node, described.value("name", ""));
    const Value& value = values.emplace_back(resolved ? *resolved : record.add(node));
    if (value.shape() != node.shape)
      fail("its node {}, {}, has another shape than it says", values.size() - 1, traits_of(node.op).name);
    numbers += node.op == Op::parameter ? 0 : value.width();
    if (numbers > most_numbers) fail("a record's values have more than {} numbers for a row", most_numbers);
  }
  return values;
}

Shape shape_from_json(const json& list) {
  if (!list.is_array()) fail("a shape must be a list");
  Shape shape;
  for (const json& side : list) shape.push_back(static_cast<size_t>(count_from_json(side, "shape")));
  return shape;
}

Value value_at(const std::vector<Value>& values, const json& place) {
  const auto index = static_cast<size_t>(count_from_json(place, "inputs"));
  if (index >= values.size()) fail("it refers to node {}, which does not come before", index);
  return values[index];
}

}  // namespace troupe::graph
