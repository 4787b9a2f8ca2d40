// The operations on values: first those that back ends run, and then those that are made of them.

#include <algorithm>
#include <numeric>

#include "core/graph/operands.hpp"

namespace troupe::graph {
namespace {

[[noreturn]] void refuse_mean() {
  fail(
      "a mean over the minibatch can only be scaled, added to other means, minimised and reported; "
      "to use one for each row, take batch_mean in prepare");
}

/// Whether the result is a mean. It is linear in any mean among the operands, or else this throws.
bool keeps_mean(Op op, std::span<const Value> operands) {
  const auto means = std::ranges::count_if(operands, &Value::averaged);
  if (means == 0) return false;
  const bool linear = op == Op::add || op == Op::subtract || (op == Op::multiply && means == 1) ||
                      (op == Op::divide && !operands[1].averaged());
  const auto fits = [](const Value& x) {
    return x.averaged() || (x.record()[x.id()].uniform && x.width() == 1);
  };
  if (!linear || !std::ranges::all_of(operands, fits)) refuse_mean();
  return true;
}

Value elementwise(Op op, std::initializer_list<Operand> operands) {
  Record& record = record_of(operands);
  std::vector<Value> values;
  Node node{.op = op};
  for (const Operand& operand : operands)
    node.inputs.push_back(values.emplace_back(value_of(record, operand)).id());
  const bool averaged = keeps_mean(op, values);
  for (size_t i = 0; i < 2 && op == Op::multiply; ++i) {
    if (record.is_constant(node.inputs[i], 1)) return {record, node.inputs[1 - i], averaged};
  }
  return {record, record.add(std::move(node)).id(), averaged};
}

Value along_axis(Op op, const Value& x, int axis) {
  if (x.averaged()) refuse_mean();
  const size_t own = axis_of(x, axis);
  return x.shape()[own] == 1 && op != Op::argmax ? x : operation({.op = op, .sizes = {own}}, {x});
}

Value by_pairs(Op op, const Value& x, const Operand& limit, const Value& others, const Operand& weights) {
  Record& record = record_of(std::initializer_list<Operand>{x, limit, others, weights});
  const auto fixed = [&](const Operand& operand, size_t width) {
    const Value value = value_of(record, operand);
    if (value.width() != 1 && value.width() != width)
      fail("a sum over pairs was given limits or weights of width {}, not {} or 1", value.width(), width);
    return stop_gradient(value);
  };
  return operation({.op = op}, {x, fixed(limit, x.width()), fixed(others, others.width()),
                                fixed(weights, others.width())});
}

Value across_batch(Op op, std::initializer_list<Operand> operands) {
  Record& record = record_of(operands);
  if (record.phase != Record::Phase::preparing)
    fail("scan, next_row and batch_mean need a whole batch in its order, so they belong in prepare");
  std::vector<Operand> spread;
  for (const Operand& operand : operands) {
    const Value x = value_of(record, operand);
    if (x.averaged()) refuse_mean();
    if (!spread.empty() && x.width() != 1)
      fail("the second operand of scan or batch_mean has width {}, not 1", x.width());
    spread.emplace_back(record.spread(x, x.shape()));
  }
  return operation({.op = op}, spread);
}

}  // namespace

Record& record_of(std::span<const Operand> operands) {
  Record* record = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.value) continue;
    if (record && record != &operand.value->record()) fail("values of two different graphs were combined");
    record = &operand.value->record();
  }
  if (!record) fail("an operation was given only plain numbers; make one a value with Graph::constant");
  return *record;
}

Value value_of(Record& record, const Operand& operand) {
  return operand.value ? *operand.value : record.constant({static_cast<float>(operand.number)});
}

Value operation(Node node, const std::vector<Operand>& operands) {
  Record& record = record_of(operands);
  for (const Operand& operand : operands) {
    const Value x = value_of(record, operand);
    if (x.averaged()) refuse_mean();
    node.inputs.push_back(x.id());
  }
  return record.add(std::move(node));
}

size_t axis_of(const Value& x, int axis) {
  const auto axes = static_cast<int>(x.shape().size());
  if (axis < -axes || axis >= axes) fail("a value with {} axes has no axis {}", axes, axis);
  return static_cast<size_t>(axis < 0 ? axis + axes : axis);
}

size_t Value::width() const {
  return (*record_)[id_].width;
}

Shape Value::shape() const {
  return (*record_)[id_].shape;
}

// clang-format off
Value operator+(const Operand& a, const Operand& b) { return elementwise(Op::add, {a, b}); }
Value operator-(const Operand& a, const Operand& b) { return elementwise(Op::subtract, {a, b}); }
Value operator*(const Operand& a, const Operand& b) { return elementwise(Op::multiply, {a, b}); }
Value operator/(const Operand& a, const Operand& b) { return elementwise(Op::divide, {a, b}); }
Value operator<(const Operand& a, const Operand& b) { return elementwise(Op::less, {a, b}); }
Value equal(const Operand& a, const Operand& b) { return elementwise(Op::equal, {a, b}); }
Value where(const Value& condition, const Operand& a, const Operand& b) { return elementwise(Op::where, {condition, a, b}); }
Value exp(const Value& x) { return elementwise(Op::exp, {x}); }
Value log(const Value& x) { return elementwise(Op::log, {x}); }
Value sqrt(const Value& x) { return elementwise(Op::sqrt, {x}); }
Value sin(const Value& x) { return elementwise(Op::sin, {x}); }
Value floor(const Value& x) { return elementwise(Op::floor, {x}); }
Value sum(const Value& x, int axis) { return along_axis(Op::sum, x, axis); }
Value highest(const Value& x, int axis) { return along_axis(Op::highest, x, axis); }
Value argmax(const Value& x, int axis) { return along_axis(Op::argmax, x, axis); }
Value scan(const Value& x, const Value& factor) { return across_batch(Op::scan, {x, factor}); }
Value next_row(const Value& x) { return across_batch(Op::next_row, {x}); }
Value batch_mean(const Value& x, const Value& counted) { return across_batch(Op::batch_mean, {x, counted}); }
Value tanh(const Value& x) { return activate(x, Activation::tanh); }
Value sigmoid(const Value& x) { return activate(x, Activation::sigmoid); }
Value relu(const Value& x) { return activate(x, Activation::relu); }
Value elu(const Value& x) { return activate(x, Activation::elu); }
Value gelu(const Value& x) { return activate(x, Activation::gelu); }
Value silu(const Value& x) { return activate(x, Activation::silu); }
// clang-format on

Value activate(const Value& x, Activation activation) {
  if (activation == Activation::none) return x;
  return operation({.op = Op::activate, .index = static_cast<size_t>(activation)}, {x});
}

Value stop_gradient(const Value& x) {
  Record& record = x.record();
  if (!record[x.id()].differentiable) return x;
  return {record, record.add({.op = Op::stop_gradient, .inputs = {x.id()}}).id(), x.averaged()};
}

Value slice(const Value& x, size_t first, size_t width, int axis) {
  const size_t own = axis_of(x, axis);
  Shape shape = x.shape();
  if (first == 0 && width == shape[own]) return x;
  shape[own] = width;
  return operation({.op = Op::slice, .shape = shape, .index = first, .sizes = {own}}, {x});
}

Value concatenate(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) fail("concatenate was given no values");
  if (parts.size() == 1) return parts[0];
  return operation({.op = Op::concatenate, .sizes = {axis_of(parts[0], axis)}}, {parts.begin(), parts.end()});
}

Value mean(const Value& x) {
  if (x.record().phase == Record::Phase::network)
    fail("a network takes a mean over the minibatch with Scope::batch_average");
  return x.averaged() ? x : Value(x.record(), average(x).id(), true);
}

// clang-format off
Value operator-(const Value& x) { return -1 * x; }
Value operator>(const Operand& a, const Operand& b) { return b < a; }
Value square(const Value& x) { return x * x; }
Value abs(const Value& x) { return x * where(x < 0, -1, 1); }
Value min(const Operand& a, const Operand& b) { return where(b < a, b, a); }
Value max(const Operand& a, const Operand& b) { return where(a < b, b, a); }
Value clamp(const Value& x, const Operand& low, const Operand& high) { return min(max(x, low), high); }
Value average(const Value& x, int axis) { return sum(x, axis) * (1 / static_cast<double>(x.shape()[axis_of(x, axis)])); }
Value gather(const Value& x, const Value& index) { return sum(where(one_hot(index, x.shape().back()), x, 0)); }
// clang-format on

Value huber(const Value& x, double delta) {
  const Value held = stop_gradient(clamp(x, -delta, delta));
  return held * (x - 0.5 * held);
}

Value ramp_sum(const Value& x, const Operand& limit, const Value& others, const Operand& weights) {
  return by_pairs(Op::ramp_sum, stop_gradient(x), limit, others, weights);
}

Value huber_sum(const Value& x, const Operand& limit, const Value& others, const Operand& weights) {
  return by_pairs(Op::huber_sum, x, limit, others, weights);
}

Value log_sum_exp(const Value& x) {
  const Value top = stop_gradient(highest(x));
  return top + log(sum(exp(x - top)));
}

Value log_softmax(const Value& x) {
  const Value shifted = x - stop_gradient(highest(x));
  return shifted - log(sum(exp(shifted)));
}

Value softmax(const Value& x) {
  return x.record().phase == Record::Phase::network ? operation({.op = Op::softmax}, {x})
                                                    : exp(log_softmax(x));
}

Value one_hot(const Value& index, size_t width) {
  if (index.shape().back() != 1) fail("an index has width {}, not 1", index.shape().back());
  std::vector<float> places(width);
  std::iota(places.begin(), places.end(), 0.0F);
  return equal(index, index.record().constant(std::move(places)));
}

}  // namespace troupe::graph
