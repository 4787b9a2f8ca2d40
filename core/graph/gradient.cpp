#include "core/graph/gradient.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "core/graph/operands.hpp"
#include "core/graph/shapes.hpp"

namespace troupe::graph {
namespace {

/// In a network a gradient has its node's shape, and is uniform only if that is. In a loss it may also have
/// width 1 and stand for every column, and it is always one row's.
class Differentiation {
 public:
  template <class IsSought>
  Differentiation(Record& record, const IsSought& is_sought)
      : record_(record), sought_(record.size()), gradients_(record.size()), pieces_(record.size()) {
    for (Id id = 0; id < record.size(); ++id) {
      const Node& node = record[id];
      sought_[id] = node.differentiable && is_sought(node);
      for (size_t i = 0; i < node.inputs.size(); ++i)
        sought_[id] = sought_[id] || (sought_[node.inputs[i]] && passes_gradient(node.op, i));
    }
  }

  Derivatives run(Id result, const Value& seed) {
    if (sought_[result]) gradients_[result] = seed;
    for (auto id = static_cast<Id>(gradients_.size()); id-- > 0;) {
      join_pieces(id);
      if (gradients_[id]) descend(id, *gradients_[id]);
    }
    return found_;
  }

 private:
  /// The gradient of a slice.
  struct Piece {
    size_t axis, first;
    Value gradient;
  };

  bool in_network() const { return record_.phase == Record::Phase::network; }
  Value value(Id id) { return {record_, id}; }

  void accumulate(Id id, const Value& more) {
    gradients_[id] = gradients_[id] ? *gradients_[id] + more : more;
  }

  Value zeros(const Shape& shape) {
    return in_network() ? broadcast(record_.constant({0}), shape)
                        : record_.constant(std::vector<float>(shape[0]));
  }

  /// Slices that do not overlap make up one term between them.
  void join_pieces(Id id) {
    std::vector<Piece>& left = pieces_[id];
    std::ranges::stable_sort(left, {}, &Piece::first);
    while (!left.empty()) {
      const size_t axis = left[0].axis;
      Shape gap = record_[id].shape;
      const size_t whole = gap[axis];
      std::vector<Value> parts;
      size_t end = 0;
      const auto fill_to = [&](size_t place) {
        gap[axis] = place - end;
        if (place > end) parts.push_back(zeros(gap));
      };
      std::vector<Piece> others;
      for (const Piece& piece : left) {
        if (piece.axis != axis || piece.first < end) {
          others.push_back(piece);
          continue;
        }
        fill_to(piece.first);
        parts.push_back(piece.gradient);
        end = piece.first + piece.gradient.shape()[axis];
      }
      fill_to(whole);
      accumulate(id, concatenate(parts, static_cast<int>(axis)));
      left = std::move(others);
    }
  }

  /// Sums a term over whatever the input was broadcast along.
  Value unbroadcast(Value term, const Node& node, const Node& input) {
    if (!in_network()) return input.width < node.width ? sum(record_.spread(term, node.shape)) : term;
    const bool sums_rows = input.uniform && !node.uniform;
    const Shape from = term.shape();
    Shape to = input.shape;
    to.insert(to.begin(), from.size() - to.size(), 1);
    size_t first = 0;
    while (sums_rows && first + 1 < to.size() && to[first] == 1) ++first;
    for (size_t axis = first; axis < to.size(); ++axis) {
      if (to[axis] < from[axis]) term = sum(term, static_cast<int>(axis));
    }
    if (sums_rows) {
      term = operation({.op = Op::total, .shape = {to.begin() + static_cast<ptrdiff_t>(first), to.end()}},
                       {record_.spread(term, term.shape())});
    }
    return reshape(term, input.shape);
  }

  /// Every operation's derivative.
  void descend(Id id, const Value g) {
    const Node node = record_[id];
    const Value y = value(id);
    const auto x = [&](size_t i) { return value(node.inputs[i]); };
    const auto is_sought = [&](size_t i) { return sought_[node.inputs[i]]; };
    // For a term that has the input's shape already.
    const auto give = [&](size_t i, const auto& term) {
      if (is_sought(i)) accumulate(node.inputs[i], term());
    };
    const auto to = [&](size_t i, const auto& term) {
      give(i, [&] {
        const Value unsummed = term();
        return unbroadcast(unsummed, node, Node(record_[node.inputs[i]]));
      });
    };
    const auto through = [&](size_t i, Op op, const Value& other) {
      give(i, [&] { return operation({.op = op, .shape = x(i).shape(), .sizes = node.sizes}, {g, other}); });
    };
    const auto same = [&] { return g; };
    const auto axis = [&] { return static_cast<int>(node.axis()); };

    switch (node.op) {
      case Op::parameter:
        return found_.tensors.push_back({node.index, g.id()});
      case Op::argument:
        return found_.arguments.push_back({node.index, g.id()});
      case Op::exp:
        return to(0, [&] { return where(x(0) > 80, 0, g * y); });
      case Op::log:
        return to(0, [&] { return g / x(0); });
      case Op::sqrt:
        return to(0, [&] { return 0.5 * g / y; });
      case Op::sin:
        return to(0, [&] { return g * sin(x(0) + std::numbers::pi / 2); });
      case Op::activate: {
        const bool by_input = node.activation() == Activation::gelu || node.activation() == Activation::silu;
        return give(0, [&] {
          return operation({.op = Op::activate_to_input, .index = node.index}, {g, by_input ? x(0) : y});
        });
      }
      case Op::add:
        to(0, same);
        return to(1, same);
      case Op::subtract:
        to(0, same);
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
        return give(0, [&] { return in_network() ? broadcast(g, x(0).shape()) : g; });
      case Op::highest:
        return give(0, [&] { return where(is_highest(x(0), node.axis()), g, 0); });
      case Op::slice:
        return pieces_[node.inputs[0]].push_back(
            {node.axis(), node.index, in_network() ? g : record_.spread(g, node.shape)});
      case Op::concatenate:
        for (size_t i = 0, first = 0; i < node.inputs.size(); first += x(i++).shape()[node.axis()]) {
          const auto own = [&] { return slice(g, first, x(i).shape()[node.axis()], axis()); };
          in_network() ? to(i, own) : give(i, [&] { return g.width() == 1 ? g : own(); });
        }
        return;
      case Op::spread:
      case Op::broadcast:
        return to(0, same);
      case Op::reshape:
        return give(0, [&] { return reshape(g, x(0).shape()); });
      case Op::transpose: {
        Shape back(node.sizes.size());
        for (size_t i = 0; i < back.size(); ++i) back[node.sizes[i]] = i;
        return give(0, [&] { return transpose(g, back); });
      }
      case Op::total:
        return give(0, [&] { return record_.spread(g, x(0).shape()); });
      case Op::network:
        return descend_call(id, node, record_.spread(g, node.shape));
      case Op::linear:
        through(1, Op::linear_to_weight, x(0));
        to(2, same);
        return through(0, Op::linear_to_input, x(1));
      case Op::convolution:
        through(1, Op::convolution_to_weight, x(0));
        to(2, same);
        return through(0, Op::convolution_to_input, x(1));
      case Op::normalise:
        through(1, Op::normalise_to_weight, y);
        to(2, same);
        return through(0, Op::normalise_to_input, y);
      case Op::max_pool:
      case Op::average_pool:
        return through(0, Op::pool_to_input, y);
      case Op::softmax:
        return through(0, Op::softmax_to_input, y);
      case Op::matmul:
        to(0, [&] { return matmul(g, swap_last_axes(x(1))); });
        return to(1, [&] { return matmul(swap_last_axes(x(0)), g); });
      case Op::embedding:
        return through(0, Op::embedding_to_table, x(1));
      case Op::lstm:
      case Op::gru:
        return descend_cell(id, node, g);
      case Op::custom:
      case Op::foreign:
        fail("only libtorch can differentiate a {} operation", traits_of(node.op).name);
      // No gradient reaches these.
      case Op::constant:
      case Op::scheduled:
      case Op::weight:
      case Op::column:
      case Op::observation:
      case Op::pixels:
      case Op::state:
      case Op::noise:
      case Op::context:
      case Op::output_gradient:
      case Op::floor:
      case Op::less:
      case Op::equal:
      case Op::activate_to_input:
      case Op::ramp_sum:
      case Op::argmax:
      case Op::stop_gradient:
      case Op::next_state:
      case Op::custom_metric:
      case Op::scan:
      case Op::next_row:
      case Op::batch_mean:
      case Op::random:
      case Op::backward:
      case Op::backward_part:
      case Op::linear_to_input:
      case Op::linear_to_weight:
      case Op::convolution_to_input:
      case Op::convolution_to_weight:
      case Op::embedding_to_table:
      case Op::normalise_to_input:
      case Op::normalise_to_weight:
      case Op::pool_to_input:
      case Op::softmax_to_input:
      case Op::cell_to_gates:
      case Op::hidden_before:
        return;
    }
  }

  /// 1 at the first of the highest along an axis.
  Value is_highest(const Value& x, size_t axis) {
    Shape shape(x.shape().size() - axis, 1);
    shape[0] = x.shape()[axis];
    std::vector<float> places(shape[0]);
    std::iota(places.begin(), places.end(), 0.0F);
    return equal(argmax(x, static_cast<int>(axis)), reshape(record_.constant(std::move(places)), shape));
  }

  void descend_call(Id id, const Node& node, const Value& g) {
    const Value backward =
        operation({.op = Op::backward, .shape = {1}, .index = node.index, .at = node.at}, {value(id), g});
    if (node.at == At::current) found_.backward.push_back(backward.id());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Id input = node.inputs[i];
      if (!sought_[input]) continue;
      accumulate(input,
                 operation({.op = Op::backward_part, .shape = record_[input].shape, .index = i}, {backward}));
    }
  }

  void descend_cell(Id id, const Node& node, const Value& g) {
    const size_t units = node.width;
    const bool is_gru = node.op == Op::gru;
    const Value gates = operation({.op = Op::cell_to_gates, .shape = {4, units}}, {g, value(id)});
    const Value recurrent = is_gru ? slice(gates, 0, 3, 0) : gates;
    if (const Id weight = node.inputs[2]; sought_[weight]) {
      const Value before = operation({.op = Op::hidden_before, .shape = {units}}, {value(id)});
      accumulate(weight, operation({.op = Op::linear_to_weight, .shape = record_[weight].shape},
                                   {reshape(recurrent, {recurrent.width()}), before}));
    }
    if (is_gru && sought_[node.inputs[3]])
      accumulate(node.inputs[3], operation({.op = Op::total, .shape = {3, units}}, {recurrent}));
    if (sought_[node.inputs[0]])
      accumulate(node.inputs[0],
                 is_gru ? concatenate({slice(gates, 0, 2, 0), slice(gates, 3, 1, 0)}, 0) : gates);
  }

  Record& record_;
  std::vector<bool> sought_;
  std::vector<std::optional<Value>> gradients_;
  std::vector<std::vector<Piece>> pieces_;
  Derivatives found_;
};

}  // namespace

Derivatives differentiate(Record& record) {
  if (!record.loss) return {};
  Differentiation differentiation(record, [](const Node& /*node*/) { return true; });
  const Value weight = record.add({.op = Op::weight});
  return differentiation.run(*record.loss,
                             record.counted ? where({record, *record.counted}, weight, 0) : weight);
}

Derivatives differentiate_network(Record& record, bool weights, const std::vector<bool>& arguments) {
  Differentiation differentiation(record, [&](const Node& node) {
    return node.op == Op::argument ? node.index < arguments.size() && arguments[node.index]
                                   : node.op == Op::parameter && weights;
  });
  const Id result = record.outputs[0].id;
  return differentiation.run(result, record.add({.op = Op::output_gradient, .shape = record[result].shape}));
}

}  // namespace troupe::graph
