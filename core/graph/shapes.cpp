#include "core/graph/shapes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace troupe::graph {
namespace {

/// The kernels keep places within a row in 32 bits, and pad its last axis.
constexpr size_t widest_value = size_t{1} << 27;
constexpr size_t largest_tensor = size_t{1} << 44;
constexpr size_t most_axes = 8;

void check_size(const Shape& shape, size_t most) {
  double size = 1;
  for (const size_t side : shape) size *= static_cast<double>(side);
  if (shape.empty() || shape.size() > most_axes)
    fail("a value has {} axes, and must have from 1 to {}", shape.size(), most_axes);
  if (size == 0 || size > static_cast<double>(most))
    fail("a value of {} must have from 1 to {} numbers", shape_text(shape), most);
}

class Checker {
 public:
  Checker(const Record& record, const Node& node) : record_(record), node_(node) {}

  Shape result() const {
    switch (node_.op) {
      case Op::constant:
        check_size(node_.shape, widest_value);
        if (node_.values.size() != size_of(node_.shape) ||
            std::ranges::any_of(node_.values, [](float x) { return std::isnan(x); }))
          fail("a constant must fill its shape, and none of its numbers may be NaN");
        return node_.shape;
      case Op::scheduled:
      case Op::weight:
      case Op::custom_metric:
        return {1};
      case Op::context:
        return {Record::context_width};
      case Op::activate:
      case Op::activate_to_input:
        require(node_.index < activation_names.size() && node_.activation() != Activation::none);
        return of_all_inputs();
      case Op::exp:
      case Op::log:
      case Op::sqrt:
      case Op::sin:
      case Op::floor:
      case Op::add:
      case Op::subtract:
      case Op::multiply:
      case Op::divide:
      case Op::less:
      case Op::equal:
      case Op::where:
      case Op::stop_gradient:
      case Op::softmax:
        return of_all_inputs();
      case Op::ramp_sum:
      case Op::huber_sum:
        require(common_shape(x(0), x(1)) == x(0) && common_shape(x(2), x(3)) == x(2));
        return x(0);
      case Op::scan:
      case Op::batch_mean:
        require(x(1) == Shape{1});
        return x(0);
      case Op::next_row:
        return x(0);
      case Op::sum:
      case Op::highest:
      case Op::argmax:
        return with_side(x(0), 1);
      case Op::slice:
        return sliced();
      case Op::concatenate:
        return joined();
      case Op::spread:
      case Op::broadcast:
        require(common_shape(x(0), node_.shape) == node_.shape);
        return node_.shape;
      case Op::reshape:
        check_size(node_.shape, largest_tensor);
        require(size_of(node_.shape) == size_of(x(0)));
        return node_.shape;
      case Op::transpose:
        return transposed();
      case Op::total:
        require(!input(0).uniform && node_.shape.size() <= x(0).size() &&
                std::equal(node_.shape.rbegin(), node_.shape.rend(), x(0).rbegin()));
        return node_.shape;
      case Op::linear:
        require(x(1).size() == 2 && x(1)[1] == x(0).back() && x(2) == Shape{x(1)[0]} && is_fixed(1) &&
                input(2).uniform);
        return with_last(x(0), x(1)[0]);
      case Op::convolution:
        require(x(1).size() == 4 && x(1)[1] == x(0).back() && x(2) == Shape{x(1)[0]} && is_fixed(1) &&
                input(2).uniform && node_.sizes.size() > 1 && x(1)[2] == node_.sizes[0] &&
                x(1)[3] == node_.sizes[1]);
        return with_last(windows(), x(1)[0]);
      case Op::max_pool:
      case Op::average_pool:
        return windows();
      case Op::normalise:
        require(x(1) == Shape{x(0).back()} && x(2) == x(1) && input(1).uniform && input(2).uniform &&
                node_.values.size() == 1 && node_.values[0] >= 0);
        return x(0);
      case Op::matmul:
        require(x(0).size() > 1 && x(0).size() == x(1).size() && x(0).back() == x(1).end()[-2] &&
                std::equal(x(0).begin(), x(0).end() - 2, x(1).begin()));
        return with_last(x(0), x(1).back());
      case Op::embedding:
        return embedded();
      case Op::lstm:
        return recurring(4, 2);
      case Op::gru:
        require(x(3) == x(0) && input(3).uniform);
        return recurring(3, 1);
      case Op::next_state:
        if (record_.phase != Record::Phase::network) return require(input(0).op == Op::network), node_.shape;
        require(input(0).op == Op::lstm || input(0).op == Op::gru);
        return record_[input(0).inputs[1]].shape;
      case Op::random:
        require(input(0).op == Op::context);
        return node_.shape;
      // Whoever makes these says what they give.
      case Op::parameter:
      case Op::column:
      case Op::observation:
      case Op::pixels:
      case Op::state:
      case Op::noise:
      case Op::argument:
      case Op::output_gradient:
      case Op::network:
      case Op::custom:
      case Op::foreign:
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
        break;
    }
    return node_.shape;
  }

 private:
  const Node& input(size_t i) const { return record_[node_.inputs[i]]; }
  const Shape& x(size_t i) const { return input(i).shape; }
  bool is_fixed(size_t i) const { return input(i).uniform && !input(i).of_batch; }

  void require(bool holds) const {
    if (holds) return;
    std::vector<std::string> shapes;
    shapes.reserve(node_.inputs.size());
    for (const Id id : node_.inputs) shapes.push_back(shape_text(record_[id].shape));
    fail("{} cannot take {}{}", traits_of(node_.op).name, fmt::join(shapes, " and "),
         node_.shape.empty() ? "" : " to " + shape_text(node_.shape));
  }

  Shape of_all_inputs() const {
    Shape shape = x(0);
    for (size_t i = 1; i < node_.inputs.size(); ++i) shape = common_shape(shape, x(i));
    return shape;
  }

  static Shape with_last(Shape shape, size_t side) {
    shape.back() = side;
    return shape;
  }

  Shape with_side(Shape shape, size_t side) const {
    require(node_.sizes.size() == 1 && node_.axis() < shape.size());
    shape[node_.axis()] = side;
    return shape;
  }

  Shape sliced() const {
    require(with_side(x(0), 1) == with_side(node_.shape, 1));
    const size_t whole = x(0)[node_.axis()], own = node_.shape[node_.axis()];
    if (own == 0 || node_.index > whole || own > whole - node_.index)
      fail("a slice of {} columns from {} does not fit a value of width {}", own, node_.index, whole);
    return node_.shape;
  }

  Shape joined() const {
    size_t side = 0;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      require(with_side(x(i), 1) == with_side(x(0), 1));
      side += x(i)[node_.axis()];
    }
    return with_side(x(0), side);
  }

  Shape transposed() const {
    Shape shape(x(0).size());
    std::iota(shape.begin(), shape.end(), 0);
    require(std::ranges::is_permutation(shape, node_.sizes));
    std::ranges::transform(node_.sizes, shape.begin(), [&](size_t axis) { return x(0)[axis]; });
    return shape;
  }

  Shape windows() const {
    Shape shape = x(0);
    const Shape& sizes = node_.sizes;
    require(shape.size() >= 3 && sizes.size() == 8 && std::ranges::max(sizes) <= widest_value);
    Shape padded = shape;
    for (size_t i = 0, axis = shape.size() - 3; i < 2; ++i, ++axis) {
      const size_t kernel = sizes[i], stride = sizes[2 + i], before = sizes[4 + i], after = sizes[6 + i];
      if (kernel == 0 || stride == 0 || before >= kernel || after >= kernel)
        fail("a window needs a kernel and a stride of 1 or more, and less padding than its kernel");
      padded[axis] += before + after;
      if (kernel > padded[axis]) {
        fail("a kernel of {} has an input of only {} x {}", kernel, x(0).end()[-3], x(0).end()[-2]);
      }
      shape[axis] = (padded[axis] - kernel) / stride + 1;
    }
    check_size(padded, widest_value);
    return shape;
  }

  Shape embedded() const {
    require(x(0).size() == 2 && is_fixed(0));
    Shape shape = x(1);
    shape.push_back(x(0)[1]);
    return shape;
  }

  Shape recurring(size_t gates, size_t states) const {
    const size_t units = x(0).back();
    require(x(0) == Shape{gates, units} && x(1) == Shape{states * units} && input(1).op == Op::argument &&
            x(2) == Shape{gates * units, units} && is_fixed(2) && !input(0).uniform);
    return {units};
  }

  const Record& record_;
  const Node& node_;
};

}  // namespace

size_t size_of(std::span<const size_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

std::string shape_text(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

Shape common_shape(const Shape& a, const Shape& b) {
  Shape shape = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (size_t i = 0, first = shape.size() - shorter.size(); i < shorter.size(); ++i) {
    size_t& side = shape[first + i];
    if (side == 1) side = shorter[i];
    if (shorter[i] == 1 || shorter[i] == side) continue;
    if (shape.size() == 1)
      fail("values of widths {} and {} were combined; they must be equal, or one must be 1", a[0], b[0]);
    fail("values of {} and {} were combined; their last axes must be equal, or 1", shape_text(a),
         shape_text(b));
  }
  return shape;
}

Shape checked_shape(const Record& record, const Node& node) {
  const auto [name, inputs, place, is_derived] = traits_of(node.op);
  const bool in_network = record.phase == Record::Phase::network;
  if (place == (in_network ? OpTraits::Place::outside_networks : OpTraits::Place::in_networks)) {
    fail("{} {}", name,
         in_network ? "cannot be used in a network" : "belongs in a network; see NetworkSpec::add");
  }
  const bool are_earlier = std::ranges::all_of(node.inputs, [&](Id id) { return id < record.size(); });
  if (!are_earlier || (inputs < 0 ? node.inputs.empty() : std::ssize(node.inputs) != inputs))
    fail("{} was not given its inputs", name);

  const Shape shape = Checker(record, node).result();
  // Only what is the same for every row may be as large as a weight.
  const bool has_rows = !is_derived && node.op > Op::parameter &&
                        (node.inputs.empty() || node.op == Op::spread ||
                         std::ranges::any_of(node.inputs, [&](Id id) { return !record[id].uniform; }));
  check_size(shape, has_rows ? widest_value : largest_tensor);
  if (!in_network && shape.size() > 1)
    fail("a value of {} belongs in a network; see NetworkSpec::add", shape_text(shape));
  return shape;
}

}  // namespace troupe::graph
