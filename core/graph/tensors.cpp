// The operations that only networks have.

#include <algorithm>
#include <numeric>

#include "core/graph/operands.hpp"
#include "core/graph/shapes.hpp"

namespace troupe::graph {
namespace {

/// A number stands for a whole vector.
Value vector_of(const Value& beside, const Operand& operand, size_t size) {
  const Value value = value_of(beside.record(), operand);
  return value.width() == 1 ? broadcast(reshape(value, {1}), {size}) : value;
}

}  // namespace

Value reshape(const Value& x, const Shape& shape) {
  const Node& node = x.record()[x.id()];
  if (node.shape == shape) return x;
  if (node.op == Op::reshape) return reshape({x.record(), node.inputs[0]}, shape);
  return operation({.op = Op::reshape, .shape = shape}, {x});
}

Value transpose(const Value& x, const Shape& order) {
  Node node{.op = Op::transpose, .inputs = {x.id()}, .sizes = order};
  checked_shape(x.record(), node);
  if (const Node& inner = x.record()[x.id()]; inner.op == Op::transpose) {
    for (size_t& axis : node.sizes) axis = inner.sizes[axis];
    node.inputs = inner.inputs;
  }
  return std::ranges::is_sorted(node.sizes) ? Value(x.record(), node.inputs[0]) : x.record().add(node);
}

Value swap_last_axes(const Value& x) {
  Shape order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis_of(x, -1)], order[axis_of(x, -2)]);
  return transpose(x, order);
}

Value broadcast(const Value& x, const Shape& shape) {
  return x.shape() == shape ? x : operation({.op = Op::broadcast, .shape = shape}, {x});
}

Value pad(const Value& x, int axis, size_t before, size_t after, float filling) {
  const auto margin = [&](size_t side) {
    Shape shape = x.shape();
    shape[axis_of(x, axis)] = side;
    return broadcast(x.record().constant({filling}), shape);
  };
  std::vector parts{x};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(margin(after));
  return concatenate(parts, axis);
}

Value matmul(const Value& a, const Value& b) {
  const Shape left = a.shape(), right = b.shape();
  if (left.size() < 2 || right.size() < 2) return operation({.op = Op::matmul}, {a, b});
  const Shape leading = common_shape({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto widened = [&](const Value& x, const Shape& own) {
    Shape shape = leading;
    shape.insert(shape.end(), own.end() - 2, own.end());
    return broadcast(x, shape);
  };
  return operation({.op = Op::matmul}, {widened(a, left), widened(b, right)});
}

Value linear(const Value& x, const Value& weight, const Operand& bias) {
  return operation({.op = Op::linear}, {x, weight, vector_of(x, bias, weight.shape()[0])});
}

Value embedding(const Value& table, const Value& indices) {
  return operation({.op = Op::embedding}, {table, indices});
}

Value normalise(const Value& x, const Operand& weight, const Operand& bias, bool centred, float epsilon) {
  const size_t size = x.shape().back();
  return operation({.op = Op::normalise, .index = centred ? 1U : 0U, .values = {epsilon}},
                   {x, vector_of(x, weight, size), vector_of(x, bias, size)});
}

Value convolution(const Value& image, const Value& weight, const Operand& bias, const Window& window) {
  return operation({.op = Op::convolution, .sizes = sizes_of(window)},
                   {image, weight, vector_of(image, bias, weight.shape()[0])});
}

Value max_pool(const Value& image, const Window& window) {
  return operation({.op = Op::max_pool, .sizes = sizes_of(window)}, {image});
}

Value average_pool(const Value& image, const Window& window) {
  return operation({.op = Op::average_pool, .sizes = sizes_of(window)}, {image});
}

}  // namespace troupe::graph
