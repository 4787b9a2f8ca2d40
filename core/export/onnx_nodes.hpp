#pragma once

#include "core/export/onnx_graph.hpp"
#include "core/graph/record.hpp"

namespace troupe {

/// Writes a record's nodes as ONNX. A value is [rows, shape...], or just its shape if it is uniform.
class OnnxNodes {
 public:
  using Name = OnnxGraph::Value;
  /// Gives a node that refers to something outside the record, from its inputs.
  using Outside = std::function<Name(const graph::Node&, const std::vector<Name>& inputs)>;

  /// `rows` has the batch's size as its only number.
  OnnxNodes(OnnxGraph& graph, Name rows) : graph_(graph), rows_(std::move(rows)) {}

  /// Returns the record's outputs.
  std::vector<Name> write(const graph::Record& record, const Outside& outside);

  Name scalar(float value) { return graph_.constant(Array::scalar(value)); }
  Name list(const std::vector<int64_t>& numbers) { return graph_.constant(Array::of(numbers)); }
  Name cast(const Name& x, OnnxGraph::Type type) { return graph_.op("Cast", {x}, {{"to", {type}}}); }
  Name slice(const Name& x, size_t first, size_t count, int64_t axis = -1);
  /// A number, or a uniform value, for every row.
  Name spread(const Name& x, const Shape& shape);

  /// That of the last cell that was written.
  Name next_state;

 private:
  Name write_node(const graph::Record& record, const graph::Node& node, std::vector<Name> x,
                  const Outside& outside);
  Name reshape(const Name& x, const Shape& shape, bool uniform);
  Name activate(const Name& x, Activation activation);
  Name linear(const graph::Node& node, const std::vector<Name>& x);
  Name over_windows(const graph::Node& node, const Shape& from, std::vector<Name> x);
  Name normalise(const graph::Node& node, const std::vector<Name>& x);
  Name cell(const graph::Node& node, const std::vector<Name>& x);

  OnnxGraph& graph_;
  Name rows_;
};

}  // namespace troupe
