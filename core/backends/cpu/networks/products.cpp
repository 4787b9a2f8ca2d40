// Lowering linear layers, products within a row, and embeddings.

#include <algorithm>

#include "core/backends/cpu/networks/dense.hpp"
#include "core/backends/cpu/networks/lowering.hpp"
#include "core/graph/shapes.hpp"

namespace troupe::fused {
namespace {

/// With fewer outputs than this, a dot product for each beats padding them to a whole vector.
constexpr size_t narrow_outputs = 7;

/// Weights of more floats than this stay in no core's cache, so threads may each take some of the columns.
constexpr size_t cached_weights = 1 << 18;

size_t column_parts(size_t weights, size_t columns) {
  return weights > cached_weights ? padded(columns) / kernels::max_lanes : 1;
}

/// Every line of the frame's rows, as a row of its own.
View by_line(const Frame& frame, const Place& place) {
  View view = frame.view(place);
  if (view.by_unit == 1) view.by_row = padded(place.width());
  return view;
}

/// Calls `visit(line, entry)` for each index in the frame's rows.
template <class Visit>
void for_each_index(const Frame& frame, const Place& indices, size_t entries, const Visit& visit) {
  const float* line = frame.data(indices);
  for (size_t done = 0, all = frame.rows * graph::size_of(indices.shape); done < all;
       line += padded(indices.width())) {
    for (const float index : std::span(line, indices.width())) {
      if (!(index >= 0 && index < static_cast<float>(entries)))
        fail("an embedding with {} entries was given the index {}", entries, index);
      visit(done++, static_cast<size_t>(index));
    }
  }
}

}  // namespace

void Lowering::lower_linear(Id id) {
  const Node& node = record_[id];
  const Place from = tidy(node.inputs[0]);
  const size_t inputs = from.width(), units = node.shape.back(), lines = from.lines();
  const bool is_narrow = id == record_.outputs[0].id && readers_[id].size() == 1 && units < narrow_outputs;
  // A tensor that needs no padding is read where it lies.
  const auto operand = [&](Id input, bool needs_padding) {
    return record_[input].op == Op::parameter && !needs_padding ? places_[input] : tidy(input);
  };
  const Place bias = operand(node.inputs[2], !is_narrow && units != padded(units));
  Work work{
      {from, bias}, {}, Step::Kind::rows, lines * inputs * units, rows_for_product(lines, inputs * units)};

  if (is_narrow) {
    const Place weights = operand(node.inputs[1], inputs != padded(inputs));
    const Place out = places_[id] =
        Place::tidy(add_storage({.home = Home::outputs, .is_loose = true}), node.shape);
    work.writes = {out};
    return emit(work, [=](const Frame& frame) {
      for (size_t j = 0; j < units; ++j) {
        kernels::dot_rows(frame.data(from), frame.rows, padded(inputs),
                          frame.data(weights) + j * padded(inputs), frame.data(bias)[j],
                          frame.view(out).from(0, j).data);
      }
    });
  }

  const auto dense = pack<Dense>(node.inputs[1], {inputs, units, 1}, inputs, units);
  dense->allow_forward();
  const Place out = fresh(id);
  work.writes = {out};
  work.parts = column_parts(inputs * units, units);
  emit(work, [=, finish = finishing(id).finish](const Frame& frame) {
    dense->forward(by_line(frame, from), frame.rows * lines, frame.data(bias), finish, by_line(frame, out),
                   frame.part);
  });
}

void Lowering::lower_linear_to_input(Id id) {
  const Node& node = record_[id];
  const Place above = tidy_or_loose(node.inputs[0]), out = fresh(id);
  const size_t inputs = out.width(), units = above.width(), lines = out.lines();
  const auto dense = pack<Dense>(node.inputs[1], {inputs, units, 1}, inputs, units);
  dense->allow_to_inputs();
  // A critic is often asked only for the gradient at its action.
  size_t first_wanted = inputs - 1;
  for (const Id reader : readers_[id]) {
    const bool slices = reader < record_.size() && record_[reader].op == Op::slice &&
                        record_[reader].axis() + 1 == out.shape.size();
    first_wanted = std::min(first_wanted, slices ? record_[reader].index : 0);
  }
  const Finishing last = finishing(id);
  const Place gate = last.gate.shape.empty() ? out : last.gate;
  Work work{
      {above}, {out}, Step::Kind::rows, lines * inputs * units, rows_for_product(lines, inputs * units)};
  if (!last.gate.shape.empty()) work.reads.push_back(gate);
  work.parts = column_parts(inputs * units, inputs - first_wanted);
  emit(work, [=, finish = last.finish](const Frame& frame) {
    dense->to_inputs(by_line(frame, above), frame.rows * lines, finish, by_line(frame, gate), first_wanted,
                     by_line(frame, out), false, frame.part);
  });
}

void Lowering::lower_linear_to_weight(Id id) {
  const Node& node = record_[id];
  const Place above = tidy_or_loose(node.inputs[0]), from = tidy(node.inputs[1]);
  const size_t lines = from.lines();
  // It then takes all the rows at once, and so can go straight into the model's gradient.
  const bool is_direct = lines == 1 && tensor_of_gradient_.contains(id) && readers_[id].size() == 1;
  const Place out = places_[id] = is_direct ? gradient_of(tensor_of_gradient_[id], node.shape)
                                            : Place::packed(fresh_sums({node.width}).storage, 0, node.shape);
  places_[id].is_cut = true;
  const auto dense = std::make_shared<Dense>(from.width(), above.width());
  emit({{above, from},
        {out},
        Step::Kind::sum,
        lines * node.width,
        rows_for_product(lines, node.width),
        padded(above.width()) / kernels::max_lanes},
       [=](const Frame& frame) {
         dense->to_weights(by_line(frame, from), by_line(frame, above), frame.rows * lines, frame.part,
                           frame.scratch(), frame.sums(out), is_direct ? frame.pass.adds : frame.goes_on);
       });
}

void Lowering::lower_matmul(Id id) {
  const Node& node = record_[id];
  const Place a = strided(node.inputs[0]);
  Place b = strided(node.inputs[1]);
  if (b.strides.back() != 1 || b.width() % kernels::max_lanes != 0) b = tidy(node.inputs[1]);
  const Place out = fresh(id);
  const size_t m = out.shape.end()[-2], n = padded(out.width());
  emit({{a, b}, {out}, Step::Kind::rows, node.width * a.width()},
       [=, in_a = a.starts(2), in_b = b.starts(2)](const Frame& frame) {
         kernels::Product product{.m = m,
                                  .n = n,
                                  .k = a.width(),
                                  .a_row = a.strides.end()[-2],
                                  .a_step = a.strides.back(),
                                  .b_row = b.strides.end()[-2],
                                  .c = frame.data(out)};
         const View left = frame.view(a), right = frame.view(b);
         for (size_t row = 0; row < frame.rows; ++row) {
           for (size_t i = 0; i < in_a.size(); ++i, product.c += m * n) {
             product.a = left.row(row) + in_a[i];
             product.b = right.row(row) + in_b[i];
             kernels::multiply(product);
           }
         }
       });
}

void Lowering::lower_embedding(Id id) {
  const Place table = packed(record_[id].inputs[0]), indices = tidy(record_[id].inputs[1]), out = fresh(id);
  emit({{table, indices}, {out}}, [=, width = out.width()](const Frame& frame) {
    const float* entries = frame.data(table);
    float* lines = frame.data(out);
    for_each_index(frame, indices, table.shape[0], [&](size_t line, size_t entry) {
      float* to = lines + line * padded(width);
      std::fill(std::copy_n(entries + entry * width, width, to), to + padded(width), 0);
    });
  });
}

void Lowering::lower_embedding_to_rows(Id id, size_t tensor) {
  const Place above = tidy(record_[id].inputs[0]), indices = tidy(record_[id].inputs[1]);
  const Place out = places_[id] = gradient_of(tensor, record_[id].shape);
  emit({{above, indices}, {out}, Step::Kind::sum, 0, SIZE_MAX}, [=, width = out.width()](const Frame& frame) {
    TouchedRows& touched = touched_at(frame.pass.tables, out.offset);
    const float* lines = frame.data(above);
    for_each_index(frame, indices, out.shape[0], [&](size_t line, size_t entry) {
      touched.add(entry);
      deliver(lines + line * padded(width), width, frame.data(out) + entry * width, true);
    });
  });
}

void Lowering::lower_embedding_to_table(Id id) {
  if (const auto tensor = tensor_of_gradient_.find(id);
      tensor != tensor_of_gradient_.end() && network_.tensors[tensor->second].rows == RowRule::sparse)
    return lower_embedding_to_rows(id, tensor->second);
  const Place above = tidy(record_[id].inputs[0]), indices = tidy(record_[id].inputs[1]), out = fresh(id);
  // It takes all the rows at once, since a table is too large to have one for each few of them.
  const Work work{{above, indices}, {out}, Step::Kind::sum, 0, SIZE_MAX, out.shape[0]};
  emit(work, [=, stride = padded(out.width())](const Frame& frame) {
    float* sums = frame.sums(out);
    const float* lines = frame.data(above);
    const Part::Range own = frame.part.of(out.shape[0]);
    std::fill_n(sums + own.first * stride, own.size * stride, 0);
    for_each_index(frame, indices, out.shape[0], [&](size_t line, size_t entry) {
      if (entry - own.first < own.size) deliver(lines + line * stride, stride, sums + entry * stride, true);
    });
  });
}

}  // namespace troupe::fused
