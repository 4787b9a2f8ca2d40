#pragma once

#include <vector>

#include "core/kernels/matrix.hpp"
#include "core/model/model_spec.hpp"

namespace troupe::kernels {

/// All that one forward pass works out. It belongs to the caller, so the network keeps nothing, and
/// it is reused, so nothing is allocated once it has seen its largest batch.
struct Pass {
  /// [outputs, rows]: each output lies along the batch, which is how the losses are vectorised.
  Matrix outputs;
  /// The loss's gradient with respect to `outputs`, for the caller to fill before `backward`.
  Matrix output_gradient;

  const float* inputs = nullptr;
  size_t rows = 0;
  std::vector<Matrix> hidden;  ///< [rows, width] after each activation.
  Matrix delta, next_delta, scratch;
};

/// An `MlpSpec` on the SIMD kernels. It holds its own copy of the weights, arranged for them.
class Mlp {
 public:
  explicit Mlp(MlpSpec spec);

  /// Takes the weights from a model's flat buffer.
  void load(const float* parameters);

  /// `inputs` is [rows, inputs], and must last until any `backward`.
  void forward(const float* inputs, size_t rows, Pass& pass) const;

  /// Overwrites this network's part of a model's flat gradient.
  void backward(Pass& pass, float* gradient) const;

  /// The gradient at the last `count` inputs, as [count, rows]. The weights get none.
  void backward_to_inputs(Pass& pass, size_t count, Matrix& gradient) const;

 private:
  struct Layer {
    size_t inputs = 0;
    size_t outputs = 0;
    size_t offset = 0;  ///< Of the weights; the bias follows them.
    Matrix by_input;    ///< [inputs, outputs], padded with zeros.
    Matrix by_output;   ///< [outputs, inputs], padded with zeros.
    Matrix bias;
  };

  /// The gradient at a layer's outputs: element (row, unit) is at `row * by_row + unit * by_unit`.
  struct Delta {
    const float* data;
    size_t by_row;
    size_t by_unit;
  };

  /// From the outputs of layer `index` to those of the layer below.
  Delta descend(Pass& pass, size_t index, Delta delta) const;

  MlpSpec spec_;
  std::vector<Layer> layers_;
};

}  // namespace troupe::kernels
