#include "core/graph/record.hpp"

#include <algorithm>
#include <cmath>

namespace troupe::graph {

Value Record::add(Node node) {
  const Op op = node.op;
  const auto uniform = [&](Id id) { return nodes_[id].uniform; };
  const auto differentiable = [&](Id id) { return nodes_[id].differentiable; };
  const bool arithmetic = op >= Op::exp && op <= Op::argmax;
  const bool rearranges = op == Op::slice || op == Op::concatenate || op == Op::stop_gradient;
  node.uniform = op <= Op::parameter || op == Op::batch_mean ||
                 ((arithmetic || rearranges) && std::ranges::all_of(node.inputs, uniform));

  node.in_rows = (op >= Op::observation && op <= Op::state) || op == Op::to_rows || op == Op::next_state ||
                 op == Op::add_rows || (op == Op::stop_gradient && nodes_[node.inputs[0]].in_rows) ||
                 (op == Op::network && !model.networks()[node.index].is_head());
  if (op == Op::backward_part) {
    const Node& call = nodes_[nodes_[node.inputs[0]].inputs[0]];
    node.in_rows = nodes_[call.inputs[node.index]].in_rows;
  }

  const bool blocks =
      op == Op::less || op == Op::equal || op == Op::argmax || op == Op::stop_gradient || op > Op::network;
  const bool trained = (op == Op::parameter || op == Op::network) && node.at == At::current;
  const auto operands = std::span(node.inputs).subspan(op == Op::where ? 1 : 0);
  node.differentiable = trained || (!blocks && std::ranges::any_of(operands, differentiable));

  const auto [found, is_new] = ids_.emplace(node, size());
  if (is_new) nodes_.push_back(std::move(node));
  return {*this, found->second};
}

Value Record::input(const Input& input) {
  const auto index = static_cast<size_t>(std::ranges::find(inputs, input) - inputs.begin());
  if (index == inputs.size()) inputs.push_back(input);
  return add({.op = input.op, .width = input.width, .index = index});
}

Value Record::constant(std::vector<float> row) {
  if (row.empty() || std::ranges::any_of(row, [](float x) { return std::isnan(x); }))
    fail("a constant must be one number or more, and none may be NaN");
  return add({.op = Op::constant, .width = row.size(), .values = std::move(row)});
}

Value Record::spread(const Value& x, size_t width) {
  const Value columns = in_columns(x);
  if (x.width() == width && !nodes_[x.id()].uniform) return columns;
  return add({.op = Op::spread, .width = width, .inputs = {columns.id()}});
}

Value Record::in_rows(const Value& x) {
  if (nodes_[x.id()].in_rows) return x;
  return add({.op = Op::to_rows, .width = x.width(), .inputs = {spread(x, x.width()).id()}});
}

Value Record::in_columns(const Value& x) {
  return nodes_[x.id()].in_rows ? add({.op = Op::to_columns, .width = x.width(), .inputs = {x.id()}}) : x;
}

bool Record::is_constant(Id id, float number) const {
  return nodes_[id].op == Op::constant && nodes_[id].width == 1 && nodes_[id].values[0] == number;
}

std::optional<Id> Record::first_call(std::string_view network) const {
  for (Id id = 0; id < size(); ++id) {
    const Node& node = nodes_[id];
    if (node.op == Op::network && node.at == At::current && model.networks()[node.index].name == network)
      return id;
  }
  return std::nullopt;
}

std::vector<bool> Record::needed(std::span<const Id> further) const {
  std::vector<bool> needed(size());
  for (const Id id : further) needed[id] = true;
  for (const auto* list : {&outputs, &reports}) {
    for (const Named& named : *list) needed[named.id] = true;
  }
  if (errors) needed[*errors] = true;
  for (Id id = size(); id-- > 0;) {
    for (const Id input : nodes_[id].inputs) needed[input] = needed[input] || needed[id];
  }
  return needed;
}

}  // namespace troupe::graph
