#include "core/graph/gradient.hpp"

namespace troupe::graph {
namespace {

/// A gradient is laid out like its node. In columns it may have width 1, and then stands for every column.
class Differentiation {
 public:
  explicit Differentiation(Record& record) : record_(record), gradients_(record.size()) {}

  Derivatives run() {
    const Value weight = record_.add({.op = Op::weight});
    if (record_[*record_.loss].differentiable)
      gradients_[*record_.loss] = record_.counted ? where(value(*record_.counted), weight, 0) : weight;
    for (auto id = static_cast<Id>(gradients_.size()); id-- > 0;) {
      if (gradients_[id]) descend(id, *gradients_[id]);
    }
    return found_;
  }

 private:
  Value value(Id id) { return {record_, id}; }

  /// Adds `term()` to an input's gradient, if that needs one.
  template <class Term>
  void give(Id input, const Term& term) {
    if (!record_[input].differentiable) return;
    const Value more = term();
    std::optional<Value>& total = gradients_[input];
    total = !total ? more
            : record_[input].in_rows
                ? record_.add({.op = Op::add_rows, .width = more.width(), .inputs = {total->id(), more.id()}})
                : *total + more;
  }

  /// Every operation's derivative.
  void descend(Id id, const Value& g) {
    const Node node = record_[id];
    const Value y = value(id);
    const auto x = [&](size_t i) { return value(node.inputs[i]); };
    // An operand of width 1 took part in every column.
    const auto to = [&](size_t i, const auto& term) {
      give(node.inputs[i], [&] {
        return x(i).width() < node.width && node.op != Op::concatenate
                   ? sum(record_.spread(term(), node.width))
                   : term();
      });
    };
    switch (node.op) {
      case Op::parameter:
        return found_.tensors.push_back({node.index, g.id()});
      case Op::exp:
        return to(0, [&] { return where(x(0) > 80, 0, g * y); });
      case Op::log:
        return to(0, [&] { return g / x(0); });
      case Op::tanh:
        return to(0, [&] { return g * (1 - y * y); });
      case Op::sqrt:
        return to(0, [&] { return 0.5 * g / y; });
      case Op::add:
        to(0, [&] { return g; });
        return to(1, [&] { return g; });
      case Op::subtract:
        to(0, [&] { return g; });
        return to(1, [&] { return -g; });
      case Op::multiply:
        if (node.inputs[0] == node.inputs[1]) return to(0, [&] { return 2 * g * x(0); });
        for (size_t i = 0; i < 2; ++i) {
          if (!record_.is_constant(node.inputs[1 - i], 0)) to(i, [&] { return g * x(1 - i); });
        }
        return;
      case Op::divide:
        to(0, [&] { return g / x(1); });
        return to(1, [&] { return -(g / x(1)) * y; });
      case Op::where:
        to(1, [&] { return where(x(0), g, 0); });
        return to(2, [&] { return where(x(0), 0, g); });
      case Op::huber_sum:
        return to(0, [&] { return g * ramp_sum(x(0), x(1), x(2), x(3)); });
      case Op::sum:
      case Op::spread:
        return to(0, [&] { return g; });
      case Op::highest:
        return to(0, [&] { return where(one_hot(argmax(x(0)), x(0).width()), g, 0); });
      case Op::slice:
        return to(0, [&] { return among_zeros(record_.spread(g, node.width), node.index, x(0).width()); });
      case Op::concatenate:
        for (size_t i = 0, first = 0; i < node.inputs.size(); first += x(i++).width())
          to(i, [&] { return g.width() == 1 ? g : slice(g, first, x(i).width()); });
        return;
      case Op::to_rows:
        return to(0, [&] { return record_.in_columns(g); });
      case Op::to_columns:
        return to(0, [&] { return record_.in_rows(record_.spread(g, node.width)); });
      case Op::network:
        return descend_network(id, node, node.in_rows ? g : record_.spread(g, node.width));
      default:
        fail("operation {} has no derivative", static_cast<int>(node.op));
    }
  }

  void descend_network(Id id, const Node& node, const Value& g) {
    const Id backward =
        record_
            .add({.op = Op::backward, .width = 0, .inputs = {id, g.id()}, .index = node.index, .at = node.at})
            .id();
    if (node.at == At::current) found_.backward.push_back(backward);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      give(node.inputs[i], [&] {
        return record_.add({.op = Op::backward_part,
                            .width = record_[node.inputs[i]].width,
                            .inputs = {backward},
                            .index = i});
      });
    }
  }

  Value among_zeros(const Value& x, size_t first, size_t width) {
    std::vector<Value> parts;
    if (first > 0) parts.push_back(record_.constant(std::vector<float>(first)));
    parts.push_back(x);
    if (first + x.width() < width)
      parts.push_back(record_.constant(std::vector<float>(width - first - x.width())));
    return concatenate(parts);
  }

  Record& record_;
  std::vector<std::optional<Value>> gradients_;
  Derivatives found_;
};

}  // namespace

Derivatives differentiate(Record& record) {
  return record.loss ? Differentiation(record).run() : Derivatives();
}

}  // namespace troupe::graph
