#include "core/export/onnx_graph.hpp"

#include <protozero/pbf_writer.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using protozero::pbf_writer;

// Field numbers from onnx.proto.
namespace in_model {
constexpr uint32_t ir_version = 1, producer = 2, producer_version = 3, graph = 7, operator_set = 8,
                   metadata = 14;
}
namespace in_graph {
constexpr uint32_t node = 1, name = 2, initializer = 5, input = 11, output = 12;
}
namespace in_node {
constexpr uint32_t input = 1, output = 2, type = 4, attribute = 5;
}
namespace in_attribute {
constexpr uint32_t name = 1, real = 2, number = 3, numbers = 8, type = 20;
constexpr int32_t real_type = 1, number_type = 2, numbers_type = 7;
}  // namespace in_attribute
namespace in_tensor {
constexpr uint32_t dimension = 1, type = 2, name = 8, bytes = 9;
}
namespace in_value {
constexpr uint32_t name = 1, type = 2, tensor = 1, element = 1, shape = 2, dimension = 1, size = 1,
                   symbol = 2;
}

}  // namespace

OnnxGraph::Value OnnxGraph::input(const std::string& name, Type type, const Shape& row) {
  describe(in_graph::input, name, type, row);
  return name;
}

void OnnxGraph::output(const std::string& name, const Value& value, Type type, const Shape& row) {
  add_node("Identity", {value}, name, {});
  describe(in_graph::output, name, type, row);
}

OnnxGraph::Value OnnxGraph::constant(const Array& array) {
  if (graph_.size() + array.bytes().size() > INT32_MAX)
    fail<UsageError>("an ONNX file holds at most 2 GB; export as safetensors");
  Value name = fmt::format("constant_{}", values_++);
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, in_graph::initializer);
  for (const size_t size : array.shape()) tensor.add_uint64(in_tensor::dimension, size);
  tensor.add_int32(in_tensor::type, array.type() == DType::i64  ? i64
                                    : array.type() == DType::u8 ? boolean
                                                                : f32);
  tensor.add_string(in_tensor::name, name);
  tensor.add_bytes(in_tensor::bytes, reinterpret_cast<const char*>(array.bytes().data()),
                   array.bytes().size());
  return name;
}

OnnxGraph::Value OnnxGraph::op(const std::string& type, const std::vector<Value>& inputs,
                               const std::vector<Attribute>& attributes) {
  Value name = fmt::format("{}_{}", type, values_++);
  add_node(type, inputs, name, attributes);
  return name;
}

std::string OnnxGraph::model(const std::map<std::string, std::string>& metadata) const {
  std::string graph = graph_;
  pbf_writer(graph).add_string(in_graph::name, "policy");
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(in_model::ir_version, 8);
  model.add_string(in_model::producer, "troupe");
  model.add_string(in_model::producer_version, std::string(version()));
  model.add_message(in_model::graph, graph);
  pbf_writer(model, in_model::operator_set).add_int64(2, 17);
  for (const auto& [key, text] : metadata) {
    pbf_writer entry(model, in_model::metadata);
    entry.add_string(1, key);
    entry.add_string(2, text);
  }
  return bytes;
}

void OnnxGraph::add_node(const std::string& type, const std::vector<Value>& inputs, const Value& output,
                         const std::vector<Attribute>& attributes) {
  pbf_writer graph(graph_);
  pbf_writer node(graph, in_graph::node);
  for (const Value& input : inputs) node.add_string(in_node::input, input);
  node.add_string(in_node::output, output);
  node.add_string(in_node::type, type);
  for (const auto& [name, values, is_list, real] : attributes) {
    pbf_writer attribute(node, in_node::attribute);
    attribute.add_string(in_attribute::name, name);
    for (const int64_t value : values)
      attribute.add_int64(is_list ? in_attribute::numbers : in_attribute::number, value);
    if (real) attribute.add_float(in_attribute::real, *real);
    attribute.add_enum(in_attribute::type, real      ? in_attribute::real_type
                                           : is_list ? in_attribute::numbers_type
                                                     : in_attribute::number_type);
  }
}

void OnnxGraph::describe(uint32_t field, const std::string& name, Type type, const Shape& row) {
  pbf_writer graph(graph_);
  pbf_writer value(graph, field);
  value.add_string(in_value::name, name);
  pbf_writer typed(value, in_value::type);
  pbf_writer tensor(typed, in_value::tensor);
  tensor.add_int32(in_value::element, type);
  pbf_writer shape(tensor, in_value::shape);
  pbf_writer(shape, in_value::dimension).add_string(in_value::symbol, "batch");
  for (const size_t size : row) pbf_writer(shape, in_value::dimension).add_uint64(in_value::size, size);
}

}  // namespace troupe
