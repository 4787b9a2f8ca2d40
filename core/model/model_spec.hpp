#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/data/batch.hpp"
#include "core/model/network_spec.hpp"
#include "core/support/rng.hpp"

namespace troupe {

/// Which executor runs a model: the SIMD kernels, or libtorch.
enum class Backend : uint8_t { fused, torch };

/// Orthogonal initialisation with this gain, or else the given values, or else a constant.
struct Initial {
  float gain = 0;
  float constant = 0;
  std::shared_ptr<const std::vector<float>> values = {};
};

/// One tensor's place in a model's flat buffer.
struct TensorSpec {
  std::string name;
  Shape shape;
  size_t offset = 0;
  size_t size = 0;
  Initial initial;
};

/// The network called `trunk`, if a model has one, lies between the observation and its other networks,
/// which share it. This sums it up.
struct TrunkSpec {
  static constexpr const char* name = "trunk";

  size_t inputs = 0;
  size_t outputs = 0;  ///< The inputs again, if there is no trunk.
  Shape image;
  std::vector<size_t> strides;  ///< Of its convolutions.
  bool has_layers = false;
  size_t lstm = 0;                   ///< The units of its LSTM.
  std::string custom;                ///< The name of its custom layer.
  std::vector<std::string> metrics;  ///< Those that that returns.

  bool empty() const { return !has_layers; }
  /// The hidden state, then the cell's.
  size_t state_size() const { return 2 * lstm; }
};

/// How a model's outputs become its greedy action, which is what an export needs to know. The first
/// outputs of the network are the scores of the choices, or else the action itself.
struct GreedyRule {
  std::string network;
  bool squashed = false;  ///< Whether a continuous action passes through tanh.
  /// With these, each choice has a logit for each of them, and its score is their expected value.
  std::vector<float> atoms = {};
  /// With atoms: one more set of logits follows. It is added to every choice's, less the mean of those.
  bool dueling = false;

  /// The outputs that the action depends on.
  size_t outputs_for(size_t scores) const {
    return atoms.empty() ? scores : (scores + (dueling ? 1 : 0)) * atoms.size();
  }
};

/// Named networks and tensors, laid out in one flat buffer. The executors, the ONNX writer and the inference
/// library all work from this.
class ModelSpec {
 public:
  /// Gives its layers their tensors. A trunk with no layers only says how wide the observation is.
  void add(NetworkSpec network);
  /// For the next of the observation's image leaves. What they all give, and then the observation's other
  /// numbers, are the trunk's inputs.
  void add_encoder(NetworkSpec network);
  /// Linear layers with an activation between them. `widths` are those of the inputs, each hidden layer and
  /// the outputs. `output_gain` scales the last layer's initial weights. It is never the trunk, whatever its
  /// name.
  void add_mlp(const std::string& name, std::vector<size_t> widths, Activation activation, float output_gain);
  void add_tensor(std::string name, Shape shape, Initial initial);
  /// Says that acting needs only what has been added so far. Workers are sent nothing else.
  void end_acting_part() { acting_size_ = size_; }

  TrunkSpec& trunk() { return trunk_; }
  const TrunkSpec& trunk() const { return trunk_; }

  size_t size() const { return size_; }
  size_t acting_size() const { return acting_size_; }
  std::span<const TensorSpec> tensors() const { return tensors_; }
  std::span<const NetworkSpec> networks() const { return networks_; }

  const std::vector<std::string>& encoders() const { return encoders_; }

  /// Null if the model has no such part.
  const NetworkSpec* find_network(std::string_view name) const;
  const NetworkSpec& network(std::string_view name) const;
  bool has_custom_layers() const;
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
  void place(NetworkSpec network);
  void add_tensors(const LayerSpec& layer);

  TrunkSpec trunk_;
  std::vector<TensorSpec> tensors_;
  std::vector<NetworkSpec> networks_;
  std::vector<std::string> encoders_;
  size_t size_ = 0;
  size_t acting_size_ = 0;
};

}  // namespace troupe
