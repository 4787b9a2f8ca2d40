#include "core/backends/cpu/layouts.hpp"

namespace troupe::graph {

LaidOut::LaidOut(Record source, const ModelSpec& model) : record(source.without_nodes()) {
  derivatives = differentiate(source);
  const std::vector<bool> needed = source.needed(sinks());
  std::vector<Id> ids(source.size());
  for (Id id = 0; id < source.size(); ++id) {
    if (!needed[id]) continue;
    Node node = source[id];
    for (Id& input : node.inputs) input = ids[input];
    ids[id] = place(std::move(node), model);
  }
  for (Record::Named& output : record.outputs) output.id = ids[output.id];
  for (Record::Named& report : record.reports) report.id = in_layout(ids[report.id], false);
  if (record.errors) record.errors = in_layout(ids[*record.errors], false);
  for (Derivatives::Of& tensor : derivatives.tensors)
    tensor.gradient = in_layout(ids[tensor.gradient], false);
  for (Id& id : derivatives.backward) id = ids[id];
}

std::vector<Id> LaidOut::sinks() const {
  std::vector<Id> sinks = derivatives.backward;
  for (const Derivatives::Of& tensor : derivatives.tensors) sinks.push_back(tensor.gradient);
  return sinks;
}

Id LaidOut::add(const Node& node, bool rows) {
  const Id id = record.add(node).id();
  if (id == in_rows.size()) in_rows.push_back(rows);
  return id;
}

Id LaidOut::in_layout(Id id, bool rows) {
  if (in_rows[id] == rows) return id;
  if (record[id].op == Op::reshape && in_rows[record[id].inputs[0]] == rows) return record[id].inputs[0];
  return add({.op = Op::reshape, .shape = record[id].shape, .inputs = {id}, .index = rows ? 1U : 0U}, rows);
}

Id LaidOut::place(Node node, const ModelSpec& model) {
  std::vector<Id>& inputs = node.inputs;
  if (node.op == Op::reshape) return inputs[0];
  if (node.op == Op::stop_gradient) return add(node, in_rows[inputs[0]]);
  if (node.op == Op::next_state || (node.op >= Op::observation && node.op <= Op::state))
    return add(node, true);
  if (node.op == Op::network) {
    inputs[0] = in_layout(inputs[0], true);
    return add(node, !model.networks()[node.index].is_head());
  }
  if (node.op == Op::backward) {
    inputs[1] = in_layout(inputs[1], in_rows[inputs[0]]);
    return add(node, false);
  }
  if (node.op == Op::backward_part)
    return add(node, in_rows[record[record[inputs[0]].inputs[0]].inputs[node.index]]);
  // The gradients at a trunk's outputs are added as they are.
  if (node.op == Op::add && in_rows[inputs[0]] && in_rows[inputs[1]] &&
      record[inputs[0]].width == record[inputs[1]].width)
    return add(node, true);
  for (Id& input : inputs) input = in_layout(input, false);
  return add(node, false);
}

}  // namespace troupe::graph
