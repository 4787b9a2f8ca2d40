#pragma once

#include <functional>
#include <memory>
#include <numbers>
#include <string>
#include <vector>

#include "core/data/array.hpp"

namespace troupe {

class CustomModel;

enum class Activation : uint8_t { tanh, relu, none };

/// `tanh`, `relu` or `none`.
std::string_view name_of(Activation activation);

/// One layer, with the activation that follows it. Its tensors are shaped as in libtorch.
struct LayerSpec {
  enum class Kind : uint8_t {
    linear,       ///< `NAME.weight` [outputs, inputs] and `NAME.bias`.
    convolution,  ///< `NAME.weight` [channels, input channels, kernel, kernel] and `NAME.bias`. No padding.
    lstm,         ///< `NAME.input`, `NAME.recurrent` and `NAME.bias`. It takes its state as a further input.
    layer_norm,   ///< `NAME.weight` and `NAME.bias`.
    concatenate,  ///< Puts a further input after the activations.
    custom,       ///< The `CustomModel` that is registered as `NAME`.
  };

  Kind kind = Kind::linear;
  std::string name;
  size_t inputs = 0;
  size_t outputs = 0;
  Activation activation = Activation::none;
  float gain = 1;  ///< Of the first weights.

  Shape
      image;  ///< What a convolution sees: channels, height, width. Its outputs are flattened in that order.
  size_t channels = 0;
  size_t kernel = 0;
  size_t stride = 0;

  std::function<std::shared_ptr<CustomModel>()> make_custom;
  std::vector<std::string> metrics;  ///< Those that a custom layer returns.

  size_t first_tensor = 0;  ///< Its place among the model's tensors, once it is in a model.

  /// The image that a convolution gives.
  Shape output_image() const;
  /// Multiplications for one row.
  size_t products() const;
};

/// Convolutions, by the layer.
struct Convolutions {
  Shape channels, kernels, strides;

  /// The network of Mnih et al. (2015) wherever it fits, and otherwise a smaller one.
  static Convolutions for_image(size_t shorter_side);
};

/// Layers that follow one another. It is built up call by call, and then added to a `ModelSpec`.
///
///     NetworkSpec("q", features).concatenate(actions).linear(64).activate(Activation::relu).linear(1, 1)
class NetworkSpec {
 public:
  static constexpr float hidden_gain = std::numbers::sqrt2_v<float>;

  NetworkSpec(std::string name, size_t inputs);
  /// On an image of bytes, which convolutions take as they are.
  static NetworkSpec on_image(std::string name, const Shape& image);

  /// Without `layer_name`, layer `i` of those that are linear is called `NETWORK.i`.
  NetworkSpec& linear(size_t outputs, float gain = hidden_gain, std::string layer_name = "");
  /// Only an image or a convolution may come before it.
  NetworkSpec& convolution(size_t channels, size_t kernel, size_t stride, std::string layer_name = "");
  NetworkSpec& lstm(size_t units, std::string layer_name = "");
  NetworkSpec& layer_norm(std::string layer_name = "");
  NetworkSpec& concatenate(size_t width);
  /// Follows a linear layer, a convolution or a layer norm.
  NetworkSpec& activate(Activation activation);
  NetworkSpec& add(LayerSpec layer);

  size_t inputs() const { return input_widths.front(); }
  size_t outputs() const { return layers.empty() ? inputs() : layers.back().outputs; }
  /// Null if it has none.
  const LayerSpec* find(LayerSpec::Kind kind) const;
  /// Of its LSTM: the hidden state, then the cell's.
  size_t state_size() const;
  /// Whether it ends in a plain linear layer, whose outputs go to a loss and not to other networks.
  bool is_head() const;
  size_t products() const;
  std::string describe() const;

  std::string name;
  Shape image;
  /// The first input, and then those that layers take further on.
  std::vector<size_t> input_widths;
  std::vector<LayerSpec> layers;
  /// Its parameters' place in the model's flat buffer.
  size_t offset = 0;
  size_t size = 0;

 private:
  LayerSpec next(LayerSpec::Kind kind, size_t width, std::string layer_name, std::string_view stem) const;
};

}  // namespace troupe
