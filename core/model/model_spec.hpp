#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/data/batch.hpp"
#include "core/support/rng.hpp"

namespace troupe {

enum class Activation : uint8_t { tanh, relu };

/// Orthogonal initialisation with this gain, or else a constant.
struct Initial {
  float gain = 0;
  float constant = 0;
};

/// One tensor's place in a model's flat buffer.
struct TensorSpec {
  std::string name;
  Shape shape;
  size_t offset = 0;
  size_t size = 0;
  Initial initial;
};

/// Fully connected layers with an activation between them. Layer `i` has the tensors
/// `NAME.i.weight`, shaped [outputs, inputs] as in libtorch, and `NAME.i.bias`.
struct MlpSpec {
  std::string name;
  std::vector<size_t> widths;  ///< The inputs, each hidden layer, the outputs.
  Activation activation = Activation::tanh;
  size_t first_tensor = 0;
  size_t offset = 0;

  size_t inputs() const { return widths.front(); }
  size_t outputs() const { return widths.back(); }
  size_t layers() const { return widths.size() - 1; }
};

/// What lies between the encoded observation and a model's MLPs, which all share it. The stages run
/// in this order, and each may be absent. Only libtorch runs them.
struct TrunkSpec {
  size_t inputs = 0;
  size_t outputs = 0;
  Shape image;
  /// Convolution `i` has the tensors `conv.i.weight` and `conv.i.bias`, no padding, and a ReLU.
  std::vector<size_t> strides;
  std::string custom;                ///< A registered model, in place of convolutions.
  std::vector<std::string> metrics;  ///< Those that it returns.
  /// The units of an LSTM, with the tensors `lstm.input`, `lstm.recurrent` and `lstm.bias`. The MLP
  /// `body`, if there is one, comes before it.
  size_t lstm = 0;

  bool empty() const { return strides.empty() && custom.empty() && lstm == 0; }
  /// The hidden state, then the cell's.
  size_t state_size() const { return 2 * lstm; }
};

/// How a model's outputs become its greedy action, which is what an export needs to know. The first
/// outputs of the network are the scores of the choices, or else the action itself.
struct GreedyRule {
  std::string network;
  bool squashed = false;  ///< Whether a continuous action passes through tanh.
};

/// A built-in model, described without libtorch. Both backends are made from it, and they lay their
/// parameters out in one flat buffer in the same way.
class ModelSpec {
 public:
  /// `output_gain` scales the last layer's initial weights.
  void add_mlp(const std::string& name, std::vector<size_t> widths, Activation activation, float output_gain);
  void add_tensor(std::string name, Shape shape, Initial initial);
  /// Says that acting needs only what has been added so far. Workers are sent nothing else.
  void end_acting_part() { acting_size_ = size_; }

  TrunkSpec& trunk() { return trunk_; }
  const TrunkSpec& trunk() const { return trunk_; }

  size_t size() const { return size_; }
  size_t acting_size() const { return acting_size_; }
  std::span<const TensorSpec> tensors() const { return tensors_; }
  std::span<const MlpSpec> mlps() const { return mlps_; }

  /// Null if the model has no such part.
  const MlpSpec* find_mlp(std::string_view name) const;
  const MlpSpec& mlp(std::string_view name) const;
  size_t tensor_index(std::string_view name) const;
  const TensorSpec& tensor(std::string_view name) const { return tensors_[tensor_index(name)]; }

  std::vector<float> initial_parameters(Rng rng) const;

  /// A flat buffer as named tensors that share its bytes.
  Batch name_tensors(const Array& flat) const;
  /// The reverse. Throws if a tensor is missing or has another shape.
  Array flatten(const Batch& tensors) const;

  /// A line for each part.
  std::vector<std::string> describe() const;

  GreedyRule greedy;  ///< Without a network, the model cannot be exported.

 private:
  TrunkSpec trunk_;
  std::vector<TensorSpec> tensors_;
  std::vector<MlpSpec> mlps_;
  size_t size_ = 0;
  size_t acting_size_ = 0;
};

}  // namespace troupe
