#include "core/model/mlp.hpp"

#include <cstring>
#include <utility>

#include "core/kernels/linear.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::kernels {
namespace {

/// With fewer outputs than this, a dot product for each beats padding them to a whole vector.
constexpr size_t narrow_outputs = 7;

/// Below this many multiplications, a layer is done before another core has fetched its data.
constexpr size_t shared_products = 1 << 21;

void copy_rows(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride) {
  if (from_stride == columns && to_stride == columns) {
    std::copy_n(from, rows * columns, to);
    return;
  }
  for (size_t r = 0; r < rows; ++r) std::copy_n(from + r * from_stride, columns, to + r * to_stride);
}

/// Moves the rows whose outputs have a gradient to the front, and lists where they came from.
void drop_idle_rows(Pass& pass) {
  Matrix& slopes = pass.output_gradient;
  std::vector<size_t>& kept = pass.work.rows;
  kept.resize(pass.rows);
  size_t count = 0;
  for (size_t row = 0; row < pass.rows; ++row) {
    bool moves = false;
    for (size_t j = 0; j < slopes.rows(); ++j) moves |= (slopes[j][count] = slopes[j][row]) != 0;
    kept[count] = row;
    count += static_cast<size_t>(moves);
  }
  pass.rows = count;
  for (Matrix& hidden : pass.hidden) {
    for (size_t row = 0; row < count; ++row)
      std::memmove(hidden[row], hidden[kept[row]], sizeof(float) * hidden.stride());
  }
}

}  // namespace

Mlp::Mlp(MlpSpec spec, Use use) : spec_(std::move(spec)) {
  size_t offset = spec_.offset;
  for (size_t i = 0; i < spec_.layers(); ++i) {
    const size_t inputs = spec_.widths[i];
    const size_t outputs = spec_.widths[i + 1];
    const bool last = i + 1 == spec_.layers();
    Layer& layer = layers_.emplace_back(Layer{inputs, outputs, offset, {}, {}, Matrix(1, outputs)});
    if (!last || outputs >= narrow_outputs) layer.by_input.resize(inputs, outputs);
    if (last || (i > 0 && use == Use::training)) layer.by_output.resize(outputs, inputs);
    offset += (inputs + 1) * outputs;
  }
}

void Mlp::load(const float* parameters) {
  for (Layer& layer : layers_) {
    const float* weights = parameters + layer.offset;
    if (layer.by_input.rows() > 0) {
      transpose(weights, layer.inputs, layer.outputs, layer.inputs, layer.by_input[0],
                layer.by_input.stride());
    }
    copy_rows(weights, layer.inputs, layer.by_output.rows(), layer.inputs, layer.by_output[0],
              layer.by_output.stride());
    std::copy_n(weights + layer.outputs * layer.inputs, layer.outputs, layer.bias[0]);
  }
}

void Mlp::forward(const float* inputs, size_t rows, Pass& pass) const {
  pass.inputs = inputs;
  pass.rows = rows;
  pass.hidden.resize(std::max<size_t>(layers_.size() - 1, 1));
  const float* x = inputs;
  size_t stride = spec_.inputs();
  const auto dense = [&](const Layer& layer, Matrix& into, Finish finish) {
    into.resize(rows, layer.outputs);
    multiply({.m = rows,
              .n = into.stride(),
              .k = layer.inputs,
              .a = x,
              .a_row = stride,
              .a_step = 1,
              .b = layer.by_input[0],
              .c = into[0],
              .bias = layer.bias[0],
              .finish = finish});
    x = into[0];
    stride = into.stride();
  };

  for (size_t i = 0; i + 1 < layers_.size(); ++i) {
    dense(layers_[i], pass.hidden[i], spec_.activation == Activation::relu ? Finish::relu : Finish::tanh);
  }
  if (layers_.size() == 1) {
    // The last layer reads whole vectors, which the caller's rows are not.
    Matrix& copy = pass.hidden[0];
    copy.resize(rows, stride);
    copy.fill(0);
    copy_rows(x, stride, rows, stride, copy[0], copy.stride());
    x = copy[0];
    stride = copy.stride();
  }

  const Layer& head = layers_.back();
  pass.outputs.resize(head.outputs, rows);
  if (head.outputs < narrow_outputs) {
    for (size_t j = 0; j < head.outputs; ++j)
      dot_rows(x, rows, stride, head.by_output[j], head.bias[0][j], pass.outputs[j]);
  } else {
    dense(head, pass.work.scratch, Finish::none);
    transpose(x, stride, rows, head.outputs, pass.outputs[0], pass.outputs.stride());
  }
}

void Mlp::backward(Pass& pass, float* gradient, Write write, Tandem* tandem) const {
  if (write == Write::replace) return differentiate(pass, gradient + spec_.offset, tandem);
  const Layer& last = layers_.back();
  std::vector<float>& addend = pass.work.addend;
  addend.resize(last.offset + (last.inputs + 1) * last.outputs - spec_.offset);
  differentiate(pass, addend.data(), tandem);
  blend({gradient + spec_.offset, addend.size()}, 1, addend, 1);
}

void Mlp::differentiate(Pass& pass, float* gradient, Tandem* tandem) const {
  Delta delta{pass.output_gradient[0], 1, pass.output_gradient.stride()};
  for (size_t i = layers_.size() - 1; i > 0; --i) {
    const Layer& layer = layers_[i];
    const auto half = [&, above = delta](size_t side) {
      side == 0 ? static_cast<void>(delta = descend(pass, i, above))
                : find_gradient(pass, i, above, gradient + (layer.offset - spec_.offset));
    };
    tandem&& pass.rows* layer.inputs* layer.outputs >= shared_products ? tandem->run(half)
                                                                       : (half(1), half(0));
  }
  find_gradient(pass, 0, delta, gradient);
}

void Mlp::find_gradient(Pass& pass, size_t index, Delta delta, float* gradient) const {
  const size_t rows = pass.rows;
  const Layer& layer = layers_[index];
  const bool last = index + 1 == layers_.size();
  Matrix& scratch = pass.work.scratch;
  float* bias_gradient = gradient + layer.outputs * layer.inputs;
  if (last) {
    for (size_t j = 0; j < layer.outputs; ++j) bias_gradient[j] = sum({pass.output_gradient[j], rows});
  } else {
    scratch.resize(1, layer.outputs);
    sum_rows(delta.data, rows, delta.by_row, scratch[0]);
    std::copy_n(scratch[0], layer.outputs, bias_gradient);
  }

  if (index == 0 && !last) {
    // Inputs are often too few to fill a vector, so this product is taken the other way round.
    scratch.resize(layer.inputs, layer.outputs);
    multiply({.m = layer.inputs,
              .n = delta.by_row,
              .k = rows,
              .a = pass.inputs,
              .a_row = 1,
              .a_step = layer.inputs,
              .b = delta.data,
              .c = scratch[0]});
    return transpose(scratch[0], delta.by_row, layer.inputs, layer.outputs, gradient, layer.inputs);
  }

  const Matrix& below = pass.hidden[index > 0 ? index - 1 : 0];
  scratch.resize(layer.outputs, layer.inputs);
  multiply({.m = layer.outputs,
            .n = below.stride(),
            .k = rows,
            .a = delta.data,
            .a_row = delta.by_unit,
            .a_step = delta.by_row,
            .b = below[0],
            .c = scratch[0]});
  copy_rows(scratch[0], below.stride(), layer.outputs, layer.inputs, gradient, layer.inputs);
}

void Mlp::backward_to_inputs(Pass& pass, size_t count, Matrix& gradient) const {
  gradient.resize(count, pass.rows);
  gradient.fill(0);
  drop_idle_rows(pass);
  if (pass.rows == 0) return;
  Delta delta{pass.output_gradient[0], 1, pass.output_gradient.stride()};
  for (size_t i = layers_.size() - 1; i > 0; --i) delta = descend(pass, i, delta);
  const Layer& first = layers_.front();
  Matrix& slopes = pass.work.scratch;
  slopes.resize(1, pass.rows);
  for (size_t k = 0, input = first.inputs - count; k < count; ++k, ++input) {
    if (layers_.size() > 1) {
      dot_rows(delta.data, pass.rows, delta.by_row, first.by_input[input], 0, slopes[0]);
    } else {
      slopes.fill(0);
      for (size_t j = 0; j < first.outputs; ++j)
        blend({slopes[0], pass.rows}, 1, {pass.output_gradient[j], pass.rows}, first.by_output[j][input]);
    }
    for (size_t row = 0; row < pass.rows; ++row) gradient[k][pass.work.rows[row]] = slopes[0][row];
  }
}

Mlp::Delta Mlp::descend(Pass& pass, size_t index, Delta delta) const {
  const Layer& layer = layers_[index];
  const Matrix& below = pass.hidden[index - 1];
  pass.work.next_delta.resize(pass.rows, layer.inputs);
  multiply({.m = pass.rows,
            .n = below.stride(),
            .k = layer.outputs,
            .a = delta.data,
            .a_row = delta.by_row,
            .a_step = delta.by_unit,
            .b = layer.by_output[0],
            .c = pass.work.next_delta[0],
            .finish = spec_.activation == Activation::relu ? Finish::relu_gradient : Finish::tanh_gradient,
            .gate = below[0]});
  std::swap(pass.work.delta, pass.work.next_delta);
  return {pass.work.delta[0], pass.work.delta.stride(), 1};
}

}  // namespace troupe::kernels
