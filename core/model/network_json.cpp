#include "core/model/network_json.hpp"

#include <nlohmann/json.hpp>

#include "core/graph/record_json.hpp"
#include "core/graph/shapes.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t most_network_tensors = 4096;

std::map<std::string, Value> declare_tensors(const Scope& s, const json& tensors,
                                             std::span<const float> rest) {
  if (!tensors.is_array() || tensors.size() > most_network_tensors)
    fail("it must list at most {} tensors", most_network_tensors);
  std::map<std::string, Value> declared;
  for (const json& tensor : tensors) {
    const auto name = tensor.at("name").get<std::string>();
    const Shape shape = graph::shape_from_json(tensor.at("shape"));
    const std::span<const float> own = rest.first(std::min(graph::size_of(shape), rest.size()));
    rest = rest.subspan(own.size());
    // Training is recorded second, and finds them declared.
    Initial initial;
    if (!own.empty() && !s.training())
      initial.values = std::make_shared<std::vector<float>>(own.begin(), own.end());
    declared.emplace(name, tensor.value("buffer", false) ? s.buffer(name, shape, initial)
                                                         : s.parameter(name, shape, initial));
  }
  return declared;
}

}  // namespace

json network_to_json(const NetworkSpec& network) {
  json tensors = json::array();
  for (const TensorSpec& tensor : network.tensors)
    tensors.push_back({{"name", tensor.name}, {"shape", tensor.shape}});
  const auto name_of = [&](const graph::Node& node) {
    return node.op == graph::Op::parameter ? network.tensors[node.index].name : "";
  };
  return {{"name", network.name},
          {"inputs", network.input_widths},
          {"tensors", std::move(tensors)},
          {"acting", graph::record_to_json(network.record(), name_of)}};
}

NetworkSpec network_from_json(const json& described) {
  const Shape inputs = graph::shape_from_json(described.at("inputs"));
  if (inputs.empty()) fail("a network must have an input");
  NetworkSpec network(described.at("name"), inputs[0]);
  network.input_widths = inputs;
  network.add("", [&](const Scope& s, const Value& x) { return described_layer(s, x, described); });
  if (network.needs_libtorch()) fail("the network {} needs libtorch", in_quotes(network.name));
  return network;
}

Value described_layer(const Scope& s, const Value& x, const json& described,
                      std::span<const float> first_values) {
  using graph::Op;
  const std::map<std::string, Value> tensors = declare_tensors(s, described.at("tensors"), first_values);
  const auto tensor = [&](const std::string& name) {
    if (!tensors.contains(name)) fail("it does not list the tensor {}", in_quotes(name));
    return tensors.at(name);
  };
  const bool in_training = s.training() && described.contains("training");
  const auto resolve = [&](const graph::Node& node, const std::string& name) -> std::optional<Value> {
    if (node.op == Op::argument) return node.index == 0 ? x : s.argument(node.index);
    if (node.op == Op::parameter) return tensor(name);
    if (node.op == Op::custom || ((node.op == Op::context || node.op == Op::total) && !in_training))
      fail("it cannot have the operation {}", graph::traits_of(node.op).name);
    return std::nullopt;
  };
  const json& record = described.at(in_training ? "training" : "acting");
  const std::vector<Value> values = graph::add_nodes(s.record(), record.at("nodes"), resolve);
  const json assignments = record.value("assignments", json::object());
  for (const auto& assignment : assignments.items())
    s.assign(tensor(assignment.key()), graph::value_at(values, assignment.value()));
  return graph::value_at(values, record.at("outputs").at("outputs"));
}

}  // namespace troupe
