#pragma once

// The layers of a `fused::Network`.

#include <array>
#include <memory>
#include <span>

#include "core/data/observation_layout.hpp"
#include "core/kernels/linear.hpp"
#include "core/model/model_spec.hpp"

namespace troupe::fused {

using kernels::Matrix;
using kernels::padded;

/// Numbers for some rows: unit `j` of row `i` is at `i * by_row + j * by_unit`. Between layers `by_unit` is
/// 1, and rows are padded to whole vectors with finite numbers.
struct View {
  float* data = nullptr;
  size_t by_row = 0;
  size_t by_unit = 1;

  static View of_rows(Matrix& matrix) { return {matrix[0], matrix.stride(), 1}; }
  static View of_columns(Matrix& matrix) { return {matrix[0], 1, matrix.stride()}; }

  float* row(size_t index) const { return data + index * by_row; }
  View from(size_t first_row, size_t first_unit = 0) const {
    return {row(first_row) + first_unit * by_unit, by_row, by_unit};
  }
};

void copy(View from, size_t rows, size_t units, View to);

/// Images as they are stored.
struct Images {
  const std::byte* pixels = nullptr;
  const uint32_t* picked = nullptr;  ///< Which of them the rows are; null for the first ones.
  /// Where each is one leaf of an observation of `row_bytes`, and not all of it.
  const ImageLeaf* leaf = nullptr;
  size_t row_bytes = 0;
  float scale = 1.0F / 255;  ///< Where it is all of it.
};

/// What one of `count` threads does of a layer's work. No result depends on how it is divided.
struct Part {
  size_t index = 0;
  size_t count = 1;

  struct Range {
    size_t first;
    size_t size;
  };

  /// Its share of `total` things, cut at a multiple of `grain`.
  Range of(size_t total, size_t grain = 1) const {
    const auto edge = [&](size_t part) {
      return std::min(total, (total * part / count + grain - 1) / grain * grain);
    };
    return count == 1 ? Range{0, total} : Range{edge(index), edge(index + 1) - edge(index)};
  }
};

/// What a thread works in. It means nothing between calls.
struct alignas(64) Scratch {
  Matrix product, image, staged, gathered, bias;
  std::vector<uint32_t> windows;
  std::vector<std::byte> overlaid;
};

/// One layer's share of one forward pass, kept for the backward pass.
struct LayerPass {
  size_t rows = 0;
  View inputs;
  Images images;  ///< In place of `inputs`, for a first convolution.
  View further;   ///< The further input of a concatenation or an LSTM.
  std::span<const size_t> sequences_by_step;
  View outputs;
  bool is_kept = true;
  Matrix own_outputs;  ///< Where those are, unless the layer is the last or the pass is not kept.
  std::array<Matrix, 6> kept;
};

/// A layer's task in a backward pass.
struct Descent {
  View above;  ///< The gradient at its outputs, before their activation.
  /// For that at its inputs, laid out like them and taken back through their activation with `finish`.
  View below;
  kernels::Finish finish = kernels::Finish::none;
  size_t first_wanted = 0;    ///< Earlier inputs may be left out.
  float* gradient = nullptr;  ///< The model's flat gradient.
  bool add = false;           ///< Whether to add to what is there.
};

/// It holds a copy of its weights, arranged for the kernels, and nothing of any pass.
class Layer {
 public:
  virtual ~Layer() = default;

  /// From the model's flat buffer.
  virtual void load(const float* /*parameters*/) {}
  /// The floats that each row of its outputs takes up.
  virtual size_t output_stride() const = 0;
  /// Before the threads begin on `forward`.
  virtual void make_room(LayerPass& /*pass*/) const {}
  virtual void forward(LayerPass& pass, Part part, Scratch& scratch) const = 0;

  /// Every part of this is over before the next two begin.
  virtual void begin_backward(LayerPass& /*pass*/, const Descent& /*descent*/, Part /*part*/) const {}
  virtual void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const = 0;
  virtual void to_weights(LayerPass& /*pass*/, const Descent& /*descent*/, Part /*part*/,
                          Scratch& /*scratch*/) const {}
};

/// Where a layer stands.
struct Placement {
  const ModelSpec& model;
  const NetworkSpec& network;
  size_t index = 0;
  bool descends = false;  ///< Whether `to_inputs` will be called.

  const LayerSpec& layer() const { return network.layers[index]; }
  bool last() const { return index + 1 == network.layers.size(); }
  /// Of its tensors, in their order.
  size_t offset(size_t tensor) const { return model.tensors()[layer().first_tensor + tensor].offset; }
};

std::unique_ptr<Layer> make_linear(const Placement& place);
std::unique_ptr<Layer> make_convolution(const Placement& place);
std::unique_ptr<Layer> make_lstm(const Placement& place);
std::unique_ptr<Layer> make_layer_norm(const Placement& place);
std::unique_ptr<Layer> make_concatenation(const Placement& place);

inline kernels::Finish finish_of(Activation activation) {
  using enum kernels::Finish;
  return activation == Activation::relu ? relu : activation == Activation::tanh ? tanh : none;
}

/// Writes or adds one piece of a gradient.
void deliver(const float* from, size_t count, float* to, bool add);

}  // namespace troupe::fused
