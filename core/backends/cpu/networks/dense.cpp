#include "core/backends/cpu/networks/dense.hpp"

#include <cstring>

#include "core/kernels/sparse.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::fused {

using kernels::max_lanes;

void Dense::allow_forward() {
  if (by_input_.empty()) by_input_ = Panels(inputs_, stride());
}

void Dense::allow_to_inputs() {
  if (by_output_.empty()) by_output_ = Panels(stride() - padded(units_) + units_, inputs_);
}

void Dense::load(const float* weights, Part part) {
  const Part::Range own = part.of(units_, max_lanes);
  const size_t whole = inputs_ / max_lanes * max_lanes;
  for (size_t group = 0; group < groups_; ++group) {
    for (size_t unit = own.first; unit < own.first + own.size; unit += max_lanes) {
      const float* from = weights + (group * units_ + unit) * inputs_;
      const size_t place = group * padded(units_) + unit;
      const size_t count = std::min(max_lanes, units_ - unit);
      if (!by_input_.empty())
        kernels::transpose(from, inputs_, count, inputs_, &by_input_.at(0, place), max_lanes);
      if (by_output_.empty()) continue;
      for (size_t input = 0; input < whole; input += max_lanes) {
        float* to = &by_output_.at(place, input);
        for (size_t i = 0; i < count; ++i)
          std::memcpy(to + i * max_lanes, from + i * inputs_ + input, max_lanes * sizeof(float));
      }
      for (size_t input = whole; input < inputs_; ++input) {
        for (size_t i = 0; i < count; ++i) by_output_.at(place + i, input) = from[i * inputs_ + input];
      }
    }
  }
}

void Dense::forward(View inputs, size_t rows, const float* bias, kernels::Finish finish, View outputs,
                    Part part) const {
  by_input_.multiply({.m = rows,
                      .a = inputs.data,
                      .a_row = inputs.by_row,
                      .a_step = 1,
                      .c = outputs.data,
                      .c_row = outputs.by_row,
                      .add = !bias,
                      .bias = bias,
                      .finish = finish},
                     0, part);
}

void Dense::to_inputs(View above, size_t rows, kernels::Finish finish, View gate, size_t first_wanted,
                      View below, bool add, Part part) const {
  by_output_.multiply({.m = rows,
                       .a = above.data,
                       .a_row = above.by_row,
                       .a_step = above.by_unit,
                       .c = below.data,
                       .c_row = below.by_row,
                       .add = add,
                       .finish = finish,
                       .gate = gate.data},
                      first_wanted / max_lanes * max_lanes, part);
}

void Dense::to_weights(View inputs, View above, size_t rows, Part part, Scratch& scratch, float* gradient,
                       bool add) const {
  Matrix& product = scratch.product;
  const auto [first, count] = part.of(units_, max_lanes);
  if (count == 0) return;
  float* to = gradient + first * inputs_;
  // Inputs are often too few to fill a vector, and then the product is taken the other way round.
  if (above.by_unit == 1 && inputs_ * padded(units_) < padded(inputs_) * units_ && inputs_ < 4 * max_lanes) {
    product.resize(inputs_, count);
    kernels::multiply({.m = inputs_,
                       .n = product.stride(),
                       .k = rows,
                       .a = inputs.data,
                       .a_row = 1,
                       .a_step = inputs.by_row,
                       .b = above.data + first,
                       .b_row = above.by_row,
                       .c = product[0]});
    if (!add) kernels::transpose(product[0], product.stride(), inputs_, count, to, inputs_);
    for (size_t i = 0; add && i < inputs_; ++i) {
      for (size_t unit = 0; unit < count; ++unit) to[unit * inputs_ + i] += product[i][unit];
    }
    return;
  }

  const bool in_place = inputs_ % max_lanes == 0;
  if (!in_place) product.resize(count, inputs_);
  View own = above.from(0, first);
  // Each unit's numbers are read once for every panel of inputs, so they had better lie together. Only then
  // can their zeros be left out, too.
  if (own.by_unit == 1 && ((own.by_row >= kernels::far_apart && inputs_ >= kernels::far_apart) ||
                           kernels::sparse_if_transposed(own.data, rows, count, own.by_row, inputs_))) {
    scratch.staged.resize(count, rows + max_lanes);
    copy(own, rows, count, View::of_columns(scratch.staged));
    own = View::of_columns(scratch.staged);
  }
  kernels::multiply({.m = count,
                     .n = padded(inputs_),
                     .k = rows,
                     .a = own.data,
                     .a_row = own.by_unit,
                     .a_step = own.by_row,
                     .b = inputs.data,
                     .b_row = inputs.by_row,
                     .c = in_place ? to : product[0],
                     .add = in_place && add});
  for (size_t i = 0; !in_place && i < count; ++i) deliver(product[i], inputs_, to + i * inputs_, add);
}

}  // namespace troupe::fused
