#include "core/graph/record.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/shapes.hpp"

namespace troupe::graph {

Window Node::window() const {
  return {{sizes[0], sizes[1]}, {sizes[2], sizes[3]}, {sizes[4], sizes[5]}, {sizes[6], sizes[7]}};
}

Shape sizes_of(const Window& window) {
  const auto& [kernel, stride, before, after] = window;
  return {kernel.height, kernel.width, stride.height, stride.width,
          before.height, before.width, after.height,  after.width};
}

Value Record::add(Node node) {
  const Op op = node.op;
  node.shape = checked_shape(*this, node);
  node.width = size_of(node.shape);

  const auto any = [&](bool Node::* flag, bool wanted) {
    return std::ranges::any_of(node.inputs, [&](Id id) { return nodes_[id].*flag == wanted; });
  };
  const bool sums_rows = op == Op::batch_mean || op == Op::total || op == Op::linear_to_weight ||
                         op == Op::convolution_to_weight || op == Op::embedding_to_table ||
                         op == Op::normalise_to_weight;
  const bool has_rows = op == Op::spread || op == Op::network || node.inputs.empty();
  node.uniform = op <= Op::parameter || sums_rows || (!has_rows && !any(&Node::uniform, false));
  node.of_batch = node.uniform && (any(&Node::uniform, false) || any(&Node::of_batch, true));

  const bool has_weights = op == Op::parameter || op == Op::network || op == Op::custom;
  node.differentiable = op == Op::argument || (has_weights && node.at == At::current);
  for (size_t i = 0; i < node.inputs.size(); ++i)
    node.differentiable |= nodes_[node.inputs[i]].differentiable && passes_gradient(op, i);

  const auto [found, is_new] = ids_.emplace(node, size());
  if (is_new) nodes_.push_back(std::move(node));
  return {*this, found->second};
}

Value Record::input(const Input& input) {
  const auto index = static_cast<size_t>(std::ranges::find(inputs, input) - inputs.begin());
  if (index == inputs.size()) inputs.push_back(input);
  return add({.op = input.op, .shape = {input.width}, .index = index});
}

Value Record::constant(std::vector<float> row) {
  const size_t width = row.size();
  return add({.op = Op::constant, .shape = {width}, .values = std::move(row)});
}

Value Record::spread(const Value& x, const Shape& shape) {
  if (nodes_[x.id()].shape == shape && !nodes_[x.id()].uniform) return x;
  return add({.op = Op::spread, .shape = shape, .inputs = {x.id()}});
}

bool Record::is_constant(Id id, float number) const {
  return nodes_[id].op == Op::constant && nodes_[id].shape == Shape{1} && nodes_[id].values[0] == number;
}

bool Record::has(Op op) const {
  return std::ranges::find(nodes_, op, &Node::op) != nodes_.end();
}

Record Record::without_nodes() const {
  Record empty = *this;
  empty.nodes_.clear();
  empty.ids_.clear();
  empty.defined.clear();
  empty.contexts.clear();
  return empty;
}

std::vector<bool> Record::needed(std::span<const Id> further) const {
  std::vector<Id> results(further.begin(), further.end());
  for (const auto* list : {&outputs, &reports}) {
    for (const Named& named : *list) results.push_back(named.id);
  }
  for (const Assignment& assignment : assignments) results.push_back(assignment.change);
  if (errors) results.push_back(*errors);
  return ancestors(results);
}

std::vector<bool> Record::ancestors(std::span<const Id> ids) const {
  std::vector<bool> needed(size());
  for (const Id id : ids) needed[id] = true;
  for (Id id = size(); id-- > 0;) {
    for (const Id input : nodes_[id].inputs) needed[input] = needed[input] || needed[id];
  }
  return needed;
}

}  // namespace troupe::graph
