#include <algorithm>

#include "core/graph/operands.hpp"
#include "core/model/network_spec.hpp"
#include "core/support/text.hpp"

namespace troupe {

using graph::Op;

Scope Scope::operator/(const std::string& part) const {
  return {*network_, *record_, training_, name_.empty() ? part : name_ + "." + part};
}

Value Scope::tensor(const std::string& name, const Shape& shape, const Initial& initial, bool is_buffer,
                    RowRule rows) const {
  if (rows != RowRule::usual && shape.size() != 2) fail("the tensor {} has no rows", in_quotes(name));
  const std::string whole = (*this / name).name_;
  std::vector<TensorSpec>& tensors = network_->tensors;
  const auto index =
      static_cast<size_t>(std::ranges::find(tensors, whole, &TensorSpec::name) - tensors.begin());
  const Value value = record_->add(
      {.op = Op::parameter, .shape = shape, .index = index, .at = is_buffer ? At::frozen : At::current});
  if (index == tensors.size()) tensors.push_back({whole, shape, 0, value.width(), initial, is_buffer, rows});
  if (tensors[index].shape != shape || tensors[index].is_buffer != is_buffer)
    fail("the model has two tensors called {}", in_quotes(whole));
  return value;
}

Value Scope::parameter(const std::string& name, const Shape& shape, const Initial& initial,
                       RowRule rows) const {
  return tensor(name, shape, initial, false, rows);
}

Value Scope::buffer(const std::string& name, const Shape& shape, const Initial& initial) const {
  return tensor(name, shape, initial, true);
}

void Scope::assign(const Value& buffer, const Value& value) const {
  const graph::Node node = (*record_)[buffer.id()];
  const Value change = stop_gradient(buffer - value);
  if (!training_ || node.op != Op::parameter || node.at != At::frozen || change.shape() != node.shape ||
      !(*record_)[change.id()].uniform)
    fail("{} may assign only in training, and only to a buffer, one value of its shape for all the rows",
         in_quotes(name_));
  record_->assignments.push_back({node.index, change.id()});
}

Value Scope::constant(std::vector<float> row) const {
  return record_->constant(std::move(row));
}

Value Scope::argument(size_t index) const {
  if (index >= network_->input_widths.size())
    fail("the network {} has no input {}", in_quotes(network_->name), index);
  return record_->add({.op = Op::argument, .shape = {network_->input_widths[index]}, .index = index});
}

Value Scope::context() const {
  if (!training_) fail("{} has noise and the minibatch only in training", in_quotes(name_));
  return record_->add({.op = Op::context});
}

Value Scope::uniform(const Shape& shape) const {
  const auto earlier = std::ranges::count(record_->nodes(), Op::random, &graph::Node::op);
  return graph::operation({.op = Op::random, .shape = shape, .index = static_cast<size_t>(earlier)},
                          {context()});
}

Value Scope::batch_size() const {
  return graph::operation({.op = Op::total, .shape = {1}}, {slice(context(), 2)});
}

Value Scope::batch_average(const Value& x) const {
  const size_t channels = x.shape().back(), places = x.width() / channels;
  const Value counted = where(slice(context(), 2), sum(reshape(x, {places, channels}), 0), 0);
  return graph::operation({.op = Op::total, .shape = {channels}}, {counted}) /
         (max(batch_size(), 1) * static_cast<double>(places));
}

}  // namespace troupe
