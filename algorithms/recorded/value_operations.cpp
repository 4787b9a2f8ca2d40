// The operations of <troupe/graph.hpp> on values, and the same arithmetic on plain numbers.

#include <cmath>

#include "algorithms/recorded/performance.hpp"

namespace troupe::recorded {
namespace {

using graph::Operand;

json worked_out(const Call& c, double value, bool stays_whole, size_t operands) {
  Number result{value, stays_whole};
  for (size_t i = 0; i < operands; ++i) {
    const Number own = c.any_number(i);
    result.is_whole = result.is_whole && own.is_whole;
    for (const std::string& key : own.keys) {
      if (std::ranges::count(result.keys, key) == 0) result.keys.push_back(key);
    }
  }
  if (std::isnan(value)) fail("the result is no number, with these values of [{}]", quoted_list(result.keys));
  c.performance.spend(16 * result.keys.size());
  return c.give(std::move(result));
}

struct Unary {
  const char* name;
  Value (*on_value)(const Value&);
  double (*on_number)(double) = nullptr;
};

struct Binary {
  const char* name;
  Value (*on_values)(const Operand&, const Operand&);
  double (*on_numbers)(double, double);
  bool stays_whole = true;
};

void add_arithmetic(Operations& all) {
  using namespace graph;
  for (const Unary& one :
       std::initializer_list<Unary>{{"exp", graph::exp, [](double x) { return std::exp(x); }},
                                    {"log", graph::log, [](double x) { return std::log(x); }},
                                    {"sqrt", graph::sqrt, [](double x) { return std::sqrt(x); }},
                                    {"square", square, [](double x) { return x * x; }},
                                    {"abs", graph::abs, [](double x) { return std::abs(x); }},
                                    {"sin", graph::sin},
                                    {"floor", graph::floor},
                                    {"tanh", graph::tanh},
                                    {"sigmoid", sigmoid},
                                    {"relu", relu},
                                    {"elu", elu},
                                    {"gelu", gelu},
                                    {"silu", silu},
                                    {"stop_gradient", stop_gradient},
                                    {"log_sum_exp", log_sum_exp},
                                    {"log_softmax", log_softmax},
                                    {"softmax", softmax},
                                    {"mean", mean},
                                    {"next_row", next_row},
                                    {"flatten", flatten}}) {
    all[one.name] = [one](const Call& c) {
      return one.on_number && !c.is<Value>(0) ? worked_out(c, one.on_number(c.number(0)), false, 1)
                                              : c.give(one.on_value(c.value(0)));
    };
  }
  for (const Binary& one : std::initializer_list<Binary>{
           {"+", graph::operator+, [](double a, double b) { return a + b; }},
           {"-", graph::operator-, [](double a, double b) { return a - b; }},
           {"*", graph::operator*, [](double a, double b) { return a * b; }},
           {"/", graph::operator/, [](double a, double b) { return a / b; }, false},
           {"<", graph::operator<, [](double a, double b) { return a < b ? 1.0 : 0.0; }},
           {"equal", graph::equal, [](double a, double b) { return a == b ? 1.0 : 0.0; }},
           {"min", graph::min, [](double a, double b) { return std::min(a, b); }},
           {"max", graph::max, [](double a, double b) { return std::max(a, b); }},
           {"**", nullptr, [](double a, double b) { return std::pow(a, b); }},
           {"//", nullptr, [](double a, double b) { return std::floor(a / b); }}}) {
    all[one.name] = [one](const Call& c) {
      return one.on_values && (c.is<Value>(0) || c.is<Value>(1))
                 ? c.give(one.on_values(c.operand(0), c.operand(1)))
                 : worked_out(c, one.on_numbers(c.number(0), c.number(1)), one.stays_whole, 2);
    };
  }
  all["where"] = [](const Call& c) { return c.give(where(c.value(0), c.operand(1), c.operand(2))); };
  all["clamp"] = [](const Call& c) { return c.give(clamp(c.value(0), c.operand(1), c.operand(2))); };
  all["huber"] = [](const Call& c) { return c.give(huber(c.value(0), c.number(1, 0))); };
}

void add_within_rows(Operations& all) {
  using namespace graph;
  for (const auto& [name, function] :
       {std::pair{"sum", &sum}, {"average", &average}, {"highest", &highest}, {"argmax", &argmax}})
    all[name] = [own = function](const Call& c) { return c.give(own(c.value(0), c.axis(1))); };
  for (const auto& [name, function] :
       {std::pair{"gather", &gather}, {"matmul", &matmul}, {"scan", &scan}, {"batch_mean", &batch_mean}}) {
    all[name] = [own = function](const Call& c) {
      const Value first = c.value(0);
      c.performance.spend(first.width());
      return c.give(own(first, c.is<Value>(1) ? c.value(1) : first.record().constant(c.row(1))));
    };
  }
  for (const auto& [name, function] : {std::pair{"ramp_sum", &ramp_sum}, {"huber_sum", &huber_sum}}) {
    all[name] = [own = function](const Call& c) {
      return c.give(own(c.value(0), c.operand(1), c.value(2), c.operand(3)));
    };
  }
  all["one_hot"] = [](const Call& c) { return c.give(one_hot(c.value(0), c.count(1, 1))); };
  all["slice"] = [](const Call& c) { return c.give(slice(c.value(0), c.count(1), c.count(2), c.axis(3))); };
  all["concatenate"] = [](const Call& c) { return c.give(concatenate(c.values(0), c.axis(1))); };
  all["Value.shape"] = [](const Call& c) { return json(c.value(0).shape()); };
  all["Value.constant"] = [](const Call& c) { return c.give(c.value(0).record().constant(c.row(1))); };
}

/// A loss has only vectors.
Value in_network(const Call& c) {
  const Value x = c.value(0);
  if (x.record().phase != graph::Record::Phase::network) fail("only a layer can use this operation");
  return x;
}

void add_for_networks(Operations& all) {
  using namespace graph;
  all["reshape"] = [](const Call& c) { return c.give(reshape(in_network(c), c.shape(1))); };
  all["transpose"] = [](const Call& c) { return c.give(transpose(in_network(c), c.shape(1, 0))); };
  all["broadcast"] = [](const Call& c) { return c.give(broadcast(in_network(c), c.shape(1))); };
  all["pad"] = [](const Call& c) {
    return c.give(pad(in_network(c), c.axis(1), c.count(2), c.count(3), static_cast<float>(c.number(4))));
  };
  all["normalise"] = [](const Call& c) {
    return c.give(normalise(in_network(c), c.operand(1), c.operand(2), c.flag(3),
                            static_cast<float>(c.number(4, 0, 1))));
  };
  all["max_pool"] = [](const Call& c) { return c.give(max_pool(in_network(c), c.window(1))); };
  all["average_pool"] = [](const Call& c) { return c.give(average_pool(in_network(c), c.window(1))); };
  all["attend"] = [](const Call& c) {
    return c.give(attend(in_network(c), c.value(1), c.value(2), c.value_or_none(3)));
  };
}

}  // namespace

void add_value_operations(Operations& all) {
  add_arithmetic(all);
  add_within_rows(all);
  add_for_networks(all);
}

}  // namespace troupe::recorded
