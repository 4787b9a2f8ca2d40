#pragma once

#include <vector>

#include "core/kernels/matrix.hpp"
#include "core/model/model_spec.hpp"
#include "core/support/tandem.hpp"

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

  /// What means nothing between calls, so that several passes can take turns with one.
  struct alignas(64) Work {
    Matrix delta, next_delta, scratch;
    std::vector<float> addend;
    std::vector<size_t> rows;
  } work;
};

/// An `MlpSpec` on the SIMD kernels. It holds its own copy of the weights, arranged for them.
class Mlp {
 public:
  enum class Use : unsigned char { training, inference };
  /// What `backward` does to the gradient that is there.
  enum class Write : unsigned char { replace, add };

  /// For inference it holds less, and has no backward passes.
  explicit Mlp(MlpSpec spec, Use use = Use::training);

  /// Takes the weights from a model's flat buffer.
  void load(const float* parameters);

  /// `inputs` is [rows, inputs], and must last until any `backward`.
  void forward(const float* inputs, size_t rows, Pass& pass) const;

  /// Writes this network's part of a model's flat gradient. A tandem that is free shares the large layers.
  void backward(Pass& pass, float* gradient, Write write = Write::replace, Tandem* tandem = nullptr) const;

  /// The gradient at the last `count` inputs, as [count, rows]. The weights get none. Rows whose
  /// outputs have no gradient cost nothing, and the pass is of no use afterwards.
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

  /// `gradient` begins with the first layer's weights.
  void differentiate(Pass& pass, float* gradient, Tandem* tandem) const;
  /// That of one layer's weights and bias.
  void find_gradient(Pass& pass, size_t index, Delta delta, float* gradient) const;
  /// From the outputs of layer `index` to those of the layer below.
  Delta descend(Pass& pass, size_t index, Delta delta) const;

  MlpSpec spec_;
  std::vector<Layer> layers_;
};

}  // namespace troupe::kernels
