// Lowering the operations that work along lines.

#include "core/backends/cpu/networks/lowering.hpp"
#include "core/backends/noise.hpp"
#include "core/graph/shapes.hpp"
#include "core/kernels/cells.hpp"
#include "core/kernels/lines.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::fused {

using kernels::Arithmetic;

Arithmetic arithmetic_of(const Node& node) {
  using enum Arithmetic;
  // By `Activation`.
  constexpr std::array forward{tanh, relu, copy, elu, gelu, silu, sigmoid};
  constexpr std::array backward{tanh_gradient, relu_gradient,   copy, elu_gradient, gelu_gradient,
                                silu_gradient, sigmoid_gradient};
  static_assert(forward.size() == activation_names.size() && backward.size() == forward.size());
  if (node.op == Op::activate) return forward.at(node.index);
  if (node.op == Op::activate_to_input) return backward.at(node.index);
  static const std::map<Op, Arithmetic> others{{Op::exp, exp},           {Op::log, log},
                                               {Op::sqrt, sqrt},         {Op::sin, sin},
                                               {Op::floor, floor},       {Op::add, add},
                                               {Op::subtract, subtract}, {Op::multiply, multiply},
                                               {Op::divide, divide},     {Op::less, less},
                                               {Op::equal, equal},       {Op::where, where},
                                               {Op::ramp_sum, ramp_sum}, {Op::huber_sum, huber_sum},
                                               {Op::sum, sum},           {Op::highest, highest},
                                               {Op::argmax, argmax}};
  return others.at(node.op);
}

void Lowering::lower_elementwise(Id id) {
  const Node& node = record_[id];
  const Place out = fresh(id);
  Work work{{}, {out}};
  // Where no line has padding and nothing is broadcast but single numbers, a row is one long line.
  bool is_flat = out.width() % kernels::max_lanes == 0;
  for (const Id input : node.inputs) {
    Place own = strided(input);
    if (own.width() > 1 && own.strides.back() > 1) own = tidy(input);
    own = work.reads.emplace_back(own.broadcast(node.shape));
    is_flat = is_flat && (own.has_strides_of(out) || std::ranges::max(own.strides) == 0);
  }
  std::vector<std::vector<uint32_t>> starts;
  starts.reserve(work.reads.size());
  for (const Place& own : work.reads) starts.push_back(is_flat ? std::vector<uint32_t>{0} : own.starts(1));
  work.products = 8 * node.width;
  const size_t lines = is_flat ? 1 : out.lines(), width = is_flat ? node.width : out.width();
  emit(work, [=, inputs = work.reads, what = arithmetic_of(node)](const Frame& frame) {
    std::array<kernels::Lines, 3> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const View view = frame.view(inputs[i]);
      operands[i] = {view.data, view.by_row, starts[i].data(), inputs[i].strides.back() == 0};
    }
    kernels::map_lines(what, operands, frame.rows, lines, width, frame.data(out));
  });
}

void Lowering::lower_along_axis(Id id) {
  const Node& node = record_[id];
  const Place from = tidy(node.inputs[0]), out = fresh(id);
  const size_t axis = node.axis(), outer = graph::size_of(std::span(from.shape).first(axis));
  emit({{from}, {out}}, [=, what = arithmetic_of(node), inner = out.floats() / outer](const Frame& frame) {
    if (axis + 1 == from.shape.size())
      return kernels::reduce_lines(what, frame.data(from), frame.rows * outer, from.width(), frame.data(out));
    kernels::reduce_across(what, frame.data(from), frame.rows * outer, from.shape[axis], inner,
                           frame.data(out));
  });
}

void Lowering::lower_total(Id id) {
  const Place from = tidy_or_loose(record_[id].inputs[0]), out = fresh(id);
  const size_t floats = out.floats(), terms = from.floats() / floats;
  emit({{from}, {out}, Step::Kind::sum}, [=](const Frame& frame) {
    float* sums = frame.sums(out);
    if (!frame.goes_on) std::fill_n(sums, floats, 0);
    const View view = frame.view(from);
    if (view.by_unit == 1) return kernels::sum_rows(view.data, frame.rows * terms, floats, floats, sums);
    for (size_t j = 0; j < out.width(); ++j) sums[j] += kernels::sum({view.from(0, j).data, frame.rows});
  });
}

void Lowering::lower_softmax(Id id) {
  const Node& node = record_[id];
  const Place first = tidy(node.inputs[0]), last = tidy(node.inputs.back()), out = fresh(id);
  emit({{first, last}, {out}},
       [=, lines = out.lines(), is_forward = node.op == Op::softmax](const Frame& frame) {
         if (is_forward)
           return kernels::softmax(frame.data(first), frame.rows * lines, out.width(), frame.data(out));
         kernels::softmax_backward(frame.data(first), frame.data(last), frame.rows * lines, out.width(),
                                   frame.data(out));
       });
}

void Lowering::lower_random(Id id) {
  const Place context = places_[record_[id].inputs[0]], out = fresh(id);
  emit({{context}, {out}}, [=, lines = out.lines(), site = record_[id].index](const Frame& frame) {
    const View seeds = frame.view(context);
    for (size_t row = 0; row < frame.rows; ++row) {
      kernels::fill_uniform(graph::seed_of(*seeds.from(row, 0).data, *seeds.from(row, 1).data, site), lines,
                            out.width(), frame.view(out).row(row));
    }
  });
}

void Lowering::lower_normalise(Id id) {
  const Node& node = record_[id];
  const Place from = tidy(node.inputs[0]), weight = tidy(node.inputs[1]), bias = tidy(node.inputs[2]);
  const Place out = fresh(id);
  const size_t lines = out.lines();
  const bool is_kept = use_.descends();
  const Place standardised = is_kept ? fresh(id, node.shape) : out, scales = fresh(id, {lines});
  reserves_[id] = {standardised, scales};
  const kernels::Finish finish = finishing(id).finish;
  const kernels::Normalisation shared{.width = out.width(),
                                      .rectifies = finish == kernels::Finish::relu,
                                      .centred = node.index != 0,
                                      .epsilon = node.values[0]};
  emit({{from, weight, bias}, {out, standardised, scales}, Step::Kind::rows, 8 * node.width},
       [=](const Frame& frame) {
         kernels::Normalisation own = shared;
         own.weight = frame.data(weight);
         own.bias = frame.data(bias);
         // A row's scales are padded like any other line.
         const size_t calls = lines == 1 ? 1 : frame.rows;
         own.rows = lines == 1 ? frame.rows : lines;
         own.scale_stride = lines == 1 ? kernels::max_lanes : 1;
         for (size_t row = 0; row < calls; ++row) {
           own.standardised = is_kept ? frame.view(standardised).row(row) : nullptr;
           own.scales = frame.view(scales).row(row);
           kernels::normalise(own, frame.view(from).row(row), frame.view(out).row(row));
         }
         if (finish != kernels::Finish::tanh) return;
         kernels::finish(finish, frame.data(out), nullptr, frame.rows * lines * padded(own.width),
                         frame.data(out));
       });
}

void Lowering::lower_normalise_gradient(Id id) {
  const Node& node = record_[id];
  const Node& forward = record_[node.inputs[1]];
  const Place above = tidy(node.inputs[0]), out = fresh(id);
  const Place standardised = reserves_.at(node.inputs[1])[0], scales = reserves_.at(node.inputs[1])[1];
  const size_t lines = above.lines(), stride = padded(above.width());
  if (node.op == Op::normalise_to_weight) {
    return emit({{above, standardised}, {out}, Step::Kind::sum}, [=](const Frame& frame) {
      if (!frame.goes_on) std::fill_n(frame.sums(out), stride, 0);
      kernels::sum_products(frame.data(above), frame.data(standardised), frame.rows * lines, stride, stride,
                            frame.sums(out));
    });
  }
  const Place weight = tidy(forward.inputs[1]);
  emit({{above, standardised, scales, weight}, {out}, Step::Kind::rows, 8 * node.width},
       [=, centred = forward.index != 0](const Frame& frame) {
         kernels::Normalisation own{.rows = lines == 1 ? frame.rows : lines,
                                    .width = out.width(),
                                    .weight = frame.data(weight),
                                    .centred = centred,
                                    .scale_stride = lines == 1 ? kernels::max_lanes : 1};
         for (size_t row = 0; row < (lines == 1 ? 1 : frame.rows); ++row) {
           own.standardised = frame.view(standardised).row(row);
           own.scales = frame.view(scales).row(row);
           kernels::normalise_backward(own, frame.view(above).row(row), frame.view(out).row(row));
         }
       });
}

}  // namespace troupe::fused
