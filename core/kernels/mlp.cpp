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
  Delta delta{pass.output_gradient[0], 1, pass.output_gradient.stride()};
  for (size_t i = layers_.size(); i-- > 0;) {
    const Layer& layer = layers_[i];
    const bool last = i + 1 == layers_.size();
    float* weight_gradient = gradient + layer.offset;
    float* bias_gradient = weight_gradient + layer.outputs * layer.inputs;

    if (last) {
      for (size_t j = 0; j < layer.outputs; ++j) bias_gradient[j] = sum({pass.output_gradient[j], rows});
    } else {
      pass.scratch.resize(1, layer.outputs);
      sum_rows(delta.data, rows, delta.by_row, pass.scratch[0]);
      std::copy_n(pass.scratch[0], layer.outputs, bias_gradient);
    }

    if (i == 0 && !last) {
      // Inputs are often too few to fill a vector, so this product is taken the other way round.
      pass.scratch.resize(layer.inputs, layer.outputs);
      multiply({.m = layer.inputs,
                .n = delta.by_row,
                .k = rows,
                .a = pass.inputs,
                .a_row = 1,
                .a_step = layer.inputs,
                .b = delta.data,
                .c = pass.scratch[0]});
      transpose(pass.scratch[0], delta.by_row, layer.inputs, layer.outputs, weight_gradient, layer.inputs);
      return;
    }

    const Matrix& below = pass.hidden[i > 0 ? i - 1 : 0];
    pass.scratch.resize(layer.outputs, layer.inputs);
    multiply({.m = layer.outputs,
              .n = below.stride(),
              .k = rows,
              .a = delta.data,
              .a_row = delta.by_unit,
              .a_step = delta.by_row,
              .b = below[0],
              .c = pass.scratch[0]});
    copy_rows(pass.scratch[0], below.stride(), layer.outputs, layer.inputs, weight_gradient, layer.inputs);
    if (i > 0) delta = descend(pass, i, delta);
  }
}

void Mlp::backward_to_inputs(Pass& pass, size_t count, Matrix& gradient) const {
  Delta delta{pass.output_gradient[0], 1, pass.output_gradient.stride()};
  for (size_t i = layers_.size() - 1; i > 0; --i) delta = descend(pass, i, delta);
  const Layer& first = layers_.front();
  gradient.resize(count, pass.rows);
  gradient.fill(0);
  for (size_t k = 0, input = first.inputs - count; k < count; ++k, ++input) {
    if (layers_.size() > 1) {
      dot_rows(delta.data, pass.rows, delta.by_row, first.by_input[input], 0, gradient[k]);
      continue;
    }
    for (size_t j = 0; j < first.outputs; ++j) {
      blend({gradient[k], pass.rows}, 1, {pass.output_gradient[j], pass.rows}, first.by_output[j][input]);
    }
  }
}

Mlp::Delta Mlp::descend(Pass& pass, size_t index, Delta delta) const {
  const Layer& layer = layers_[index];
  const Matrix& below = pass.hidden[index - 1];
  pass.next_delta.resize(pass.rows, layer.inputs);
  multiply({.m = pass.rows,
            .n = below.stride(),
            .k = layer.outputs,
            .a = delta.data,
            .a_row = delta.by_row,
            .a_step = delta.by_unit,
            .b = layer.by_output[0],
            .c = pass.next_delta[0],
            .finish = spec_.activation == Activation::relu ? Finish::relu_gradient : Finish::tanh_gradient,
            .gate = below[0]});
  std::swap(pass.delta, pass.next_delta);
  return {pass.delta[0], pass.delta.stride(), 1};
}

}  // namespace troupe::kernels
