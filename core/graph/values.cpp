// The operations on values: first those that executors run, and then those that are made of them.

#include <numeric>

#include "core/graph/record.hpp"

namespace troupe::graph {
namespace {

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

[[noreturn]] void refuse_mean() {
  fail(
      "a mean over the minibatch can only be scaled, added to other means, minimised and reported; "
      "to use one for each row, take batch_mean in prepare");
}

/// The node, for an operation that a mean has no part in.
Id per_row(const Value& x) {
  if (x.averaged()) refuse_mean();
  return x.record().in_columns(x).id();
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
  for (const Operand& operand : operands) {
    const Value& x = values.emplace_back(value_of(record, operand));
    if (x.width() != 1 && node.width != 1 && x.width() != node.width)
      fail("values of widths {} and {} were combined; they must be equal, or one must be 1", node.width,
           x.width());
    node.width = std::max(node.width, x.width());
    node.inputs.push_back(record.in_columns(x).id());
  }
  const bool averaged = keeps_mean(op, values);
  for (size_t i = 0; i < 2 && op == Op::multiply; ++i) {
    if (record.is_constant(node.inputs[i], 1)) return {record, node.inputs[1 - i], averaged};
  }
  return {record, record.add(std::move(node)).id(), averaged};
}

Value across_row(Op op, const Value& x) {
  const Id input = per_row(x);
  return x.width() == 1 && op != Op::argmax ? x : x.record().add({.op = op, .inputs = {input}});
}

Value by_pairs(Op op, const Value& x, const Operand& limit, const Value& others, const Operand& weights) {
  Record& record = record_of(std::initializer_list<Operand>{x, limit, others, weights});
  const auto fixed = [&](const Operand& operand, size_t width) {
    const Value value = value_of(record, operand);
    if (value.width() != 1 && value.width() != width)
      fail("a sum over pairs was given limits or weights of width {}, not {} or 1", value.width(), width);
    return per_row(stop_gradient(value));
  };
  return record.add({.op = op,
                     .width = x.width(),
                     .inputs = {per_row(x), fixed(limit, x.width()), fixed(others, others.width()),
                                fixed(weights, others.width())}});
}

Value across_batch(Op op, std::initializer_list<Operand> operands) {
  Record& record = record_of(operands);
  if (record.phase != Record::Phase::preparing)
    fail("scan, next_row and batch_mean need a whole batch in its order, so they belong in prepare");
  Node node{.op = op, .width = operands.begin()->value->width()};
  for (const Operand& operand : operands) {
    const size_t width = operand.value->width();
    if (!node.inputs.empty() && width != 1)
      fail("the second operand of scan or batch_mean has width {}, not 1", width);
    node.inputs.push_back(record.spread({record, per_row(*operand.value)}, width).id());
  }
  return record.add(std::move(node));
}

}  // namespace

size_t Value::width() const {
  return (*record_)[id_].width;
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
Value tanh(const Value& x) { return elementwise(Op::tanh, {x}); }
Value sqrt(const Value& x) { return elementwise(Op::sqrt, {x}); }
Value sum(const Value& x) { return across_row(Op::sum, x); }
Value highest(const Value& x) { return across_row(Op::highest, x); }
Value argmax(const Value& x) { return across_row(Op::argmax, x); }
Value scan(const Value& x, const Value& factor) { return across_batch(Op::scan, {x, factor}); }
Value next_row(const Value& x) { return across_batch(Op::next_row, {x}); }
Value batch_mean(const Value& x, const Value& counted) { return across_batch(Op::batch_mean, {x, counted}); }
// clang-format on

Value stop_gradient(const Value& x) {
  Record& record = x.record();
  if (!record[x.id()].differentiable) return x;
  return {record, record.add({.op = Op::stop_gradient, .width = x.width(), .inputs = {x.id()}}).id(),
          x.averaged()};
}

Value slice(const Value& x, size_t first, size_t width) {
  if (width == 0 || first > x.width() || width > x.width() - first)
    fail("a slice of {} columns from {} does not fit a value of width {}", width, first, x.width());
  if (width == x.width()) return x;
  return x.record().add({.op = Op::slice, .width = width, .inputs = {per_row(x)}, .index = first});
}

Value concatenate(const std::vector<Value>& parts) {
  if (parts.size() == 1) return parts[0];
  Record& record = record_of(std::vector<Operand>(parts.begin(), parts.end()));
  Node node{.op = Op::concatenate, .width = 0};
  for (const Value& part : parts) {
    node.width += part.width();
    node.inputs.push_back(per_row(part));
  }
  return record.add(std::move(node));
}

Value mean(const Value& x) {
  return x.averaged() ? x : Value(x.record(), per_row(average(x)), true);
}

// clang-format off
Value operator-(const Value& x) { return -1 * x; }
Value operator>(const Operand& a, const Operand& b) { return b < a; }
Value square(const Value& x) { return x * x; }
Value abs(const Value& x) { return x * where(x < 0, -1, 1); }
Value min(const Operand& a, const Operand& b) { return where(b < a, b, a); }
Value max(const Operand& a, const Operand& b) { return where(a < b, b, a); }
Value clamp(const Value& x, const Operand& low, const Operand& high) { return min(max(x, low), high); }
Value average(const Value& x) { return sum(x) * (1 / static_cast<double>(x.width())); }
Value gather(const Value& x, const Value& index) { return sum(where(one_hot(index, x.width()), x, 0)); }
Value softmax(const Value& x) { return exp(log_softmax(x)); }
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

Value one_hot(const Value& index, size_t width) {
  if (index.width() != 1) fail("an index has width {}, not 1", index.width());
  std::vector<float> places(width);
  std::iota(places.begin(), places.end(), 0.0F);
  return equal(index, index.record().constant(std::move(places)));
}

}  // namespace troupe::graph
