#include "core/kernels/mlp.hpp"

#include <utility>

#include "core/kernels/linear.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::kernels {
namespace {

/// With fewer outputs than this, a dot product for each beats padding them to a whole vector.
constexpr size_t narrow_outputs = 7;

void copy_rows(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride) {
  if (from_stride == columns && to_stride == columns) {
    std::copy_n(from, rows * columns, to);
    return;
  }
  for (size_t r = 0; r < rows; ++r) std::copy_n(from + r * from_stride, columns, to + r * to_stride);
}

}  // namespace

Mlp::Mlp(MlpSpec spec) : spec_(std::move(spec)) {
  size_t offset = spec_.offset;
  for (size_t i = 0; i < spec_.layers(); ++i) {
    const size_t inputs = spec_.widths[i];
    const size_t outputs = spec_.widths[i + 1];
    const bool last = i + 1 == spec_.layers();
    Layer& layer = layers_.emplace_back(Layer{inputs, outputs, offset, {}, {}, Matrix(1, outputs)});
    if (!last || outputs >= narrow_outputs) layer.by_input.resize(inputs, outputs);
    if (last || i > 0) layer.by_output.resize(outputs, inputs);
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
    dense(head, pass.scratch, Finish::none);
    transpose(x, stride, rows, head.outputs, pass.outputs[0], pass.outputs.stride());
  }
}

void Mlp::backward(Pass& pass, float* gradient) const {
  const size_t rows = pass.rows;
  // The gradient at the current layer's outputs: element (row, unit) is at row * by_row + unit * by_unit.
  const float* delta = pass.output_gradient[0];
  size_t by_row = 1;
  size_t by_unit = pass.output_gradient.stride();

  for (size_t i = layers_.size(); i-- > 0;) {
    const Layer& layer = layers_[i];
    const bool last = i + 1 == layers_.size();
    float* weight_gradient = gradient + layer.offset;
    float* bias_gradient = weight_gradient + layer.outputs * layer.inputs;

    if (last) {
      for (size_t j = 0; j < layer.outputs; ++j) bias_gradient[j] = sum({pass.output_gradient[j], rows});
    } else {
      pass.scratch.resize(1, layer.outputs);
      sum_rows(delta, rows, by_row, pass.scratch[0]);
      std::copy_n(pass.scratch[0], layer.outputs, bias_gradient);
    }

    if (i == 0 && !last) {
      // Inputs are often too few to fill a vector, so this product is taken the other way round.
      pass.scratch.resize(layer.inputs, layer.outputs);
      multiply({.m = layer.inputs,
                .n = by_row,
                .k = rows,
                .a = pass.inputs,
                .a_row = 1,
                .a_step = layer.inputs,
                .b = delta,
                .c = pass.scratch[0]});
      transpose(pass.scratch[0], by_row, layer.inputs, layer.outputs, weight_gradient, layer.inputs);
      return;
    }

    const Matrix& below = pass.hidden[i > 0 ? i - 1 : 0];
    pass.scratch.resize(layer.outputs, layer.inputs);
    multiply({.m = layer.outputs,
              .n = below.stride(),
              .k = rows,
              .a = delta,
              .a_row = by_unit,
              .a_step = by_row,
              .b = below[0],
              .c = pass.scratch[0]});
    copy_rows(pass.scratch[0], below.stride(), layer.outputs, layer.inputs, weight_gradient, layer.inputs);
    if (i == 0) return;

    pass.next_delta.resize(rows, layer.inputs);
    multiply({.m = rows,
              .n = below.stride(),
              .k = layer.outputs,
              .a = delta,
              .a_row = by_row,
              .a_step = by_unit,
              .b = layer.by_output[0],
              .c = pass.next_delta[0],
              .finish = spec_.activation == Activation::relu ? Finish::relu_gradient : Finish::tanh_gradient,
              .gate = below[0]});
    std::swap(pass.delta, pass.next_delta);
    delta = pass.delta[0];
    by_row = pass.delta.stride();
    by_unit = 1;
  }
}

}  // namespace troupe::kernels
