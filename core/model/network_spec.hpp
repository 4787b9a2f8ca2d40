#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <troupe/layers.hpp>

#include "core/graph/record.hpp"

namespace troupe {

class CustomModel;

/// One tensor, and its place in a model's flat buffer.
struct TensorSpec {
  std::string name;
  Shape shape;
  size_t offset = 0;
  size_t size = 0;
  Initial initial;
  bool is_buffer = false;  ///< Then no optimiser changes it, and only a network's assignments do.
  RowRule rows = RowRule::usual;
};

/// A `CustomModel` as a layer. It adds its own tensors to the model.
struct CustomLayer {
  std::string name;
  size_t outputs = 0;
  std::vector<std::string> metrics = {};
  std::function<std::shared_ptr<CustomModel>()> make = {};
  size_t first_tensor = 0;  ///< Among the model's.
};

/// What an `Op::foreign` does.
struct ForeignOperation {
  std::string name;
  std::string call;  ///< As JSON. It is empty if it was saved, and is not trusted.
};

/// Layers that follow one another. It is built up call by call, and then added to a `ModelSpec`.
///
///     NetworkSpec("q", features).concatenate(actions).linear(64).activate(Activation::relu).linear(1, 1)
class NetworkSpec {
 public:
  using Layer = std::function<Value(const Scope&, const Value&)>;

  static constexpr float hidden_gain = troupe::hidden_gain;

  NetworkSpec(std::string name, size_t inputs);
  /// On an image that comes as [channels, height, width]. Its layers get it with the channels last.
  static NetworkSpec on_image(std::string name, const Shape& image);

  /// Any function as a layer, whose tensors are called `LAYER_NAME.*`.
  NetworkSpec& add(const std::string& layer_name, const Layer& layer, const std::string& description = "");
  /// A further input, which layers take by this index from `Scope::argument`.
  size_t add_input(size_t width);

  // Without `layer_name`, linear layer `i` is called `NETWORK.i`. All but the first two flatten their inputs.

  NetworkSpec& convolution(size_t channels, const Window& window, const std::string& layer_name = "");
  NetworkSpec& convolution(size_t channels, size_t kernel, size_t stride,
                           const std::string& layer_name = "") {
    return convolution(channels, {kernel, stride}, layer_name);
  }
  NetworkSpec& linear(size_t outputs, float gain = hidden_gain, const std::string& layer_name = "");
  NetworkSpec& layer_norm(const std::string& layer_name = "");
  /// These three take a further input: a state, or what is put after the activations.
  NetworkSpec& lstm(size_t units, const std::string& layer_name = "");
  NetworkSpec& gru(size_t units, const std::string& layer_name = "");
  NetworkSpec& concatenate(size_t width);
  NetworkSpec& activate(Activation activation);
  NetworkSpec& add(CustomLayer layer);

  /// A copy whose name and whose tensors' names start so.
  NetworkSpec with_prefix(const std::string& prefix) const;

  /// Its outputs are flat.
  const graph::Record& record(bool training = false) const { return records_[training ? 1 : 0]; }
  /// Whether it does anything else in training than in acting.
  bool has_training_mode() const;
  /// Whether a row's outputs in training depend on the other rows.
  bool mixes_rows() const { return record(true).has(graph::Op::total); }
  bool needs_libtorch() const;

  size_t inputs() const { return input_widths.front(); }
  size_t outputs() const { return record()[tips_[0]].width; }
  Shape output_shape() const { return record()[tips_[0]].shape; }
  bool empty() const { return record().outputs[0].id == 0; }
  /// That of its LSTM or GRU, or 0.
  size_t state_size() const;
  /// Whether it ends in a plain linear layer, whose outputs go to a loss and not to other networks.
  bool is_head() const;
  /// Multiplications, and the numbers that a pass keeps, for one row.
  size_t products() const;
  size_t activations() const;
  const std::string& describe() const { return description_; }

  std::string name;
  Shape image;
  /// The first input, and then those that layers take further on.
  std::vector<size_t> input_widths;
  std::vector<TensorSpec> tensors;
  std::optional<CustomLayer> custom;
  std::vector<ForeignOperation> foreign;
  /// Its parameters' place in the model's flat buffer, and its tensors' among the model's.
  size_t offset = 0;
  size_t size = 0;
  size_t first_tensor = 0;

 private:
  void apply(const std::string& layer_name, const Layer& layer);
  std::string next_name(const std::string& given, const std::string& stem);

  /// For acting, and for training.
  std::array<graph::Record, 2> records_;
  std::array<graph::Id, 2> tips_{};
  std::map<std::string, size_t> counts_;  ///< Of the layers so far, by the stem of their names.
  std::string description_;
};

}  // namespace troupe
