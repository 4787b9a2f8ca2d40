#include "core/export/onnx_nodes.hpp"

#include <cmath>
#include <numbers>

namespace troupe {
namespace {

using graph::Node;
using graph::Op;
using Name = OnnxNodes::Name;

std::vector<int64_t> as_signed(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

}  // namespace

std::vector<Name> OnnxNodes::write(const graph::Record& record, const Outside& outside) {
  const std::vector<bool> needed = record.needed();
  std::vector<Name> names(record.size());
  for (graph::Id id = 0; id < record.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = record[id];
    const bool broadcasts = is_elementwise(node.op) || node.op == Op::spread || node.op == Op::broadcast;
    std::vector<Name> inputs;
    for (const graph::Id input : node.inputs) {
      Name& own = inputs.emplace_back(names[input]);
      Shape shape = record[input].shape;
      if (node.op == Op::concatenate && record[input].uniform && !node.uniform) own = spread(own, shape);
      if (!broadcasts || record[input].uniform || shape.size() == node.shape.size()) continue;
      shape.insert(shape.begin(), node.shape.size() - shape.size(), 1);
      own = reshape(own, shape, false);
    }
    names[id] = write_node(record, node, std::move(inputs), outside);
  }
  std::vector<Name> outputs;
  outputs.reserve(record.outputs.size());
  for (const auto& [name, id] : record.outputs) outputs.push_back(names[id]);
  return outputs;
}

Name OnnxNodes::write_node(const graph::Record& record, const Node& node, std::vector<Name> x,
                           const Outside& outside) {
  const auto axis = [&] { return static_cast<int64_t>(node.axis()) - std::ssize(node.shape); };
  const auto op = [&](const char* type) { return graph_.op(type, x); };
  const auto clip = [&](const Name& y, const Name& low, const Name& high) {
    return graph_.op("Min", {graph_.op("Max", {y, low}), high});
  };
  switch (node.op) {
    case Op::constant:
      return graph_.constant(Array::of(node.values).part(0, DType::f32, node.shape));
    case Op::exp:
      return graph_.op("Where", {graph_.op("Less", {x[0], scalar(-80)}), scalar(0),
                                 graph_.op("Exp", {graph_.op("Min", {x[0], scalar(80)})})});
      // clang-format off
    case Op::log: return op("Log");
    case Op::sqrt: return op("Sqrt");
    case Op::sin: return op("Sin");
    case Op::floor: return op("Floor");
    case Op::activate: return activate(x[0], node.activation());
    case Op::add: return op("Add");
    case Op::subtract: return op("Sub");
    case Op::multiply: return op("Mul");
    case Op::divide: return op("Div");
    case Op::less: return cast(op("Less"), OnnxGraph::f32);
    case Op::equal: return cast(op("Equal"), OnnxGraph::f32);
    case Op::where: return graph_.op("Where", {cast(x[0], OnnxGraph::boolean), x[1], x[2]});
    case Op::sum: return graph_.op("ReduceSum", {x[0], list({axis()})});
    case Op::highest: return graph_.op("ReduceMax", x, {{"axes", {axis()}, true}});
    case Op::argmax: return cast(graph_.op("ArgMax", x, {{"axis", {axis()}}}), OnnxGraph::f32);
    case Op::slice: return slice(x[0], node.index, node.shape[node.axis()], axis());
    case Op::concatenate: return graph_.op("Concat", x, {{"axis", {axis()}}});
    case Op::spread: return spread(x[0], node.shape);
    case Op::broadcast: return graph_.op("Expand", {x[0], list(as_signed(node.shape))});
    case Op::stop_gradient: return x[0];
    case Op::reshape: return reshape(x[0], node.shape, node.uniform);
    case Op::linear: return linear(node, x);
    case Op::convolution: case Op::max_pool: case Op::average_pool: return over_windows(node, record[node.inputs[0]].shape, x);
    case Op::normalise: return normalise(node, x);
    case Op::matmul: return op("MatMul");
    case Op::embedding: return graph_.op("Gather", {x[0], cast(x[1], OnnxGraph::i64)});
    case Op::lstm: case Op::gru: return cell(node, x);
    case Op::next_state: return next_state;
    // clang-format on
    case Op::ramp_sum:
    case Op::huber_sum: {
      for (size_t i = 0; i < 4; ++i) x[i] = graph_.op("Unsqueeze", {x[i], list({i < 2 ? -1 : -2})});
      const Name excess = graph_.op("Sub", {x[0], x[2]});
      Name term = clip(excess, scalar(0), x[1]);
      if (node.op == Op::huber_sum)
        term = graph_.op("Mul", {term, graph_.op("Sub", {excess, graph_.op("Mul", {term, scalar(0.5F)})})});
      return graph_.op("ReduceSum", {graph_.op("Mul", {term, x[3]}), list({-1})}, {{"keepdims", {0}}});
    }
    case Op::transpose: {
      std::vector<int64_t> order(node.uniform ? 0 : 1);
      for (const int64_t own : as_signed(node.sizes)) order.push_back(own + (node.uniform ? 0 : 1));
      return graph_.op("Transpose", x, {{"perm", order, true}});
    }
    case Op::softmax: {
      const Name top = graph_.op("ReduceMax", x, {{"axes", {-1}, true}});
      return graph_.op("Where", {graph_.op("Equal", {top, scalar(-INFINITY)}), scalar(0), op("Softmax")});
    }
      // clang-format off
    case Op::parameter: case Op::column: case Op::observation: case Op::pixels: case Op::state: case Op::noise:
    case Op::argument: case Op::network:
      return outside(node, x);
    // No acting record has these.
    case Op::scheduled: case Op::weight: case Op::context: case Op::output_gradient: case Op::activate_to_input:
    case Op::custom_metric: case Op::scan: case Op::next_row: case Op::batch_mean: case Op::total: case Op::random:
    case Op::custom: case Op::foreign: case Op::backward: case Op::backward_part: case Op::linear_to_input:
    case Op::linear_to_weight: case Op::convolution_to_input: case Op::convolution_to_weight:
    case Op::embedding_to_table: case Op::normalise_to_input: case Op::normalise_to_weight: case Op::pool_to_input:
    case Op::softmax_to_input: case Op::cell_to_gates: case Op::hidden_before:
      break;
      // clang-format on
  }
  fail<UsageError>("ONNX cannot hold the operation {}", traits_of(node.op).name);
}

Name OnnxNodes::slice(const Name& x, size_t first, size_t count, int64_t axis) {
  return graph_.op("Slice", {x, list(as_signed({first})), list(as_signed({first + count})), list({axis})});
}

Name OnnxNodes::spread(const Name& x, const Shape& shape) {
  return graph_.op("Expand", {x, graph_.op("Concat", {rows_, list(as_signed(shape))}, {{"axis", {0}}})});
}

Name OnnxNodes::reshape(const Name& x, const Shape& shape, bool uniform) {
  std::vector<int64_t> sizes = as_signed(shape);
  if (!uniform) sizes.insert(sizes.begin(), -1);
  return graph_.op("Reshape", {x, list(sizes)});
}

Name OnnxNodes::activate(const Name& x, Activation activation) {
  switch (activation) {
    case Activation::tanh:
      return graph_.op("Tanh", {x});
    case Activation::relu:
      return graph_.op("Relu", {x});
    case Activation::elu:
      return graph_.op("Elu", {x});
    case Activation::sigmoid:
      return graph_.op("Sigmoid", {x});
    case Activation::silu:
      return graph_.op("Mul", {x, graph_.op("Sigmoid", {x})});
    case Activation::gelu: {
      const Name error = graph_.op("Erf", {graph_.op("Div", {x, scalar(std::numbers::sqrt2_v<float>)})});
      return graph_.op("Mul", {graph_.op("Mul", {x, graph_.op("Add", {error, scalar(1)})}), scalar(0.5F)});
    }
    case Activation::none:
      break;
  }
  return x;
}

Name OnnxNodes::linear(const Node& node, const std::vector<Name>& x) {
  if (node.shape.size() == 1 && !node.uniform) return graph_.op("Gemm", x, {{"transB", {1}}});
  return graph_.op("Add", {graph_.op("MatMul", {x[0], graph_.op("Transpose", {x[1]})}), x[2]});
}

Name OnnxNodes::over_windows(const Node& node, const Shape& from, std::vector<Name> x) {
  const bool is_plain = from.size() == 3 && !node.uniform;
  if (!is_plain) x[0] = reshape(x[0], {from.end() - 3, from.end()}, false);
  x[0] = graph_.op("Transpose", {x[0]}, {{"perm", {0, 3, 1, 2}, true}});
  const std::vector<int64_t> sizes = as_signed(node.sizes);
  std::vector<OnnxGraph::Attribute> attributes{{"kernel_shape", {sizes[0], sizes[1]}, true},
                                               {"strides", {sizes[2], sizes[3]}, true},
                                               {"pads", {sizes.begin() + 4, sizes.end()}, true}};
  if (node.op == Op::average_pool) attributes.push_back({"count_include_pad", {1}});
  const char* type = node.op == Op::convolution ? "Conv"
                     : node.op == Op::max_pool  ? "MaxPool"
                                                : "AveragePool";
  const Name images =
      graph_.op("Transpose", {graph_.op(type, x, attributes)}, {{"perm", {0, 2, 3, 1}, true}});
  return is_plain ? images : reshape(images, node.shape, node.uniform);
}

Name OnnxNodes::normalise(const Node& node, const std::vector<Name>& x) {
  if (node.index != 0)
    return graph_.op("LayerNormalization", x, {{.name = "epsilon", .real = node.values[0]}});
  const Name square = graph_.op("ReduceMean", {graph_.op("Mul", {x[0], x[0]})}, {{"axes", {-1}, true}});
  const Name root = graph_.op("Sqrt", {graph_.op("Add", {square, scalar(node.values[0])})});
  return graph_.op("Add", {graph_.op("Mul", {graph_.op("Div", {x[0], root}), x[1]}), x[2]});
}

/// One step.
Name OnnxNodes::cell(const Node& node, const std::vector<Name>& x) {
  const bool is_gru = node.op == Op::gru;
  const size_t units = node.width, all = (is_gru ? 3 : 4) * units;
  const Name driven = reshape(x[0], {all}, false), hidden = slice(x[1], 0, units);
  const Name sums =
      graph_.op("Gemm", {hidden, x[2], is_gru ? reshape(x[3], {all}, true) : driven}, {{"transB", {1}}});
  const auto part = [&](const Name& whole, size_t place) { return slice(whole, place * units, units); };
  const auto times = [&](const Name& a, const Name& b) { return graph_.op("Mul", {a, b}); };
  const auto plus = [&](const Name& a, const Name& b) { return graph_.op("Add", {a, b}); };
  const auto gate = [&](size_t place) {
    return graph_.op("Sigmoid", {is_gru ? plus(part(driven, place), part(sums, place)) : part(sums, place)});
  };
  if (is_gru) {
    const Name candidate = graph_.op("Tanh", {plus(part(driven, 2), times(gate(0), part(sums, 2)))});
    return next_state = plus(candidate, times(gate(1), graph_.op("Sub", {hidden, candidate})));
  }
  const Name memory = plus(times(gate(1), part(x[1], 1)), times(gate(0), graph_.op("Tanh", {part(sums, 2)})));
  Name shown = times(gate(3), graph_.op("Tanh", {memory}));
  next_state = graph_.op("Concat", {shown, memory}, {{"axis", {1}}});
  return shown;
}

}  // namespace troupe
