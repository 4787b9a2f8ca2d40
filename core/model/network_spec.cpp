#include "core/model/network_spec.hpp"

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

using Kind = LayerSpec::Kind;

namespace {

/// The kernels keep places within an image in 32 bits.
constexpr size_t widest_layer = size_t{1} << 27;

size_t checked_width(const std::string& network, const Shape& shape) {
  const size_t width = byte_count(DType::u8, shape);
  if (width == 0 || width > widest_layer)
    fail("a layer of {} has {} units, and must have from 1 to {}", in_quotes(network), width, widest_layer);
  return width;
}

}  // namespace

std::string_view name_of(Activation activation) {
  return activation == Activation::tanh ? "tanh" : activation == Activation::relu ? "relu" : "none";
}

Shape LayerSpec::output_image() const {
  return {channels, (image[1] - kernel) / stride + 1, (image[2] - kernel) / stride + 1};
}

size_t LayerSpec::products() const {
  if (kind == Kind::linear) return inputs * outputs;
  if (kind == Kind::convolution) return outputs * image[0] * kernel * kernel;
  return kind == Kind::lstm ? 4 * outputs * (inputs + outputs) : outputs;
}

Convolutions Convolutions::for_image(size_t shorter_side) {
  if (shorter_side >= 36) return {{32, 64, 64}, {8, 4, 3}, {4, 2, 1}};
  return shorter_side >= 7 ? Convolutions{{16, 32}, {3, 3}, {2, 1}} : Convolutions{{16}, {1}, {1}};
}

NetworkSpec::NetworkSpec(std::string name, size_t inputs)
    : name(std::move(name)), input_widths{checked_width(this->name, {inputs})} {}

NetworkSpec NetworkSpec::on_image(std::string name, const Shape& image) {
  if (image.size() != 3) fail("the image of {} must have channels, a height and a width", in_quotes(name));
  NetworkSpec network(std::move(name), byte_count(DType::u8, image));
  network.image = image;
  return network;
}

LayerSpec NetworkSpec::next(Kind kind, size_t width, std::string layer_name, std::string_view stem) const {
  LayerSpec layer;
  layer.kind = kind;
  layer.name = !layer_name.empty()
                   ? std::move(layer_name)
                   : fmt::format("{}.{}{}", name, stem, std::ranges::count(layers, kind, &LayerSpec::kind));
  layer.inputs = outputs();
  layer.outputs = checked_width(name, {width});
  return layer;
}

NetworkSpec& NetworkSpec::linear(size_t outputs, float gain, std::string layer_name) {
  LayerSpec layer = next(Kind::linear, outputs, std::move(layer_name), "");
  layer.gain = gain;
  return add(std::move(layer));
}

NetworkSpec& NetworkSpec::convolution(size_t channels, size_t kernel, size_t stride, std::string layer_name) {
  if (layers.empty() ? image.empty() : layers.back().kind != Kind::convolution)
    fail("a convolution of {} follows neither an image nor a convolution", in_quotes(name));
  LayerSpec layer = next(Kind::convolution, channels, std::move(layer_name), "conv.");
  layer.image = layers.empty() ? image : layers.back().output_image();
  if (kernel == 0 || kernel > std::min(layer.image[1], layer.image[2])) {
    fail("convolution {} has a kernel of {} and an input of only {} x {}", layers.size(), kernel,
         layer.image[1], layer.image[2]);
  }
  layer.gain = hidden_gain;
  layer.channels = channels;
  layer.kernel = kernel;
  layer.stride = checked_width(name, {stride});
  layer.outputs = checked_width(name, layer.output_image());
  return add(std::move(layer));
}

NetworkSpec& NetworkSpec::lstm(size_t units, std::string layer_name) {
  if (find(Kind::lstm)) fail("the network {} may have only one LSTM", in_quotes(name));
  add(next(Kind::lstm, units, std::move(layer_name), "lstm."));
  input_widths.push_back(2 * units);
  return *this;
}

NetworkSpec& NetworkSpec::layer_norm(std::string layer_name) {
  return add(next(Kind::layer_norm, outputs(), std::move(layer_name), "norm."));
}

NetworkSpec& NetworkSpec::concatenate(size_t width) {
  input_widths.push_back(checked_width(name, {width}));
  return add(next(Kind::concatenate, outputs() + width, "", "joined."));
}

NetworkSpec& NetworkSpec::activate(Activation activation) {
  if (activation == Activation::none) return *this;
  const Kind last = layers.empty() ? Kind::custom : layers.back().kind;
  if ((last != Kind::linear && last != Kind::convolution && last != Kind::layer_norm) ||
      layers.back().activation != Activation::none)
    fail("an activation of {} must follow a linear layer, a convolution or a layer norm", in_quotes(name));
  layers.back().activation = activation;
  return *this;
}

NetworkSpec& NetworkSpec::add(LayerSpec layer) {
  layers.push_back(std::move(layer));
  return *this;
}

const LayerSpec* NetworkSpec::find(Kind kind) const {
  const auto found = std::ranges::find(layers, kind, &LayerSpec::kind);
  return found == layers.end() ? nullptr : &*found;
}

size_t NetworkSpec::state_size() const {
  const LayerSpec* layer = find(Kind::lstm);
  return layer ? 2 * layer->outputs : 0;
}

bool NetworkSpec::is_head() const {
  return layers.back().kind == Kind::linear && layers.back().activation == Activation::none;
}

size_t NetworkSpec::products() const {
  size_t total = 0;
  for (const LayerSpec& layer : layers) total += layer.products();
  return total;
}

std::string NetworkSpec::describe() const {
  std::string text = fmt::format("{}: {}", name, fmt::join(image.empty() ? Shape{inputs()} : image, " x "));
  for (const LayerSpec& layer : layers) {
    if (layer.kind == Kind::linear) text += fmt::format(" -> {}", layer.outputs);
    if (layer.kind == Kind::lstm) text += fmt::format(" -> LSTM {}", layer.outputs);
    if (layer.kind == Kind::layer_norm) text += " layer norm";
    if (layer.kind == Kind::concatenate) text += fmt::format(" + {}", layer.outputs - layer.inputs);
    if (layer.kind == Kind::custom) text += fmt::format(" -> {} {}", in_quotes(layer.name), layer.outputs);
    if (layer.kind == Kind::convolution) {
      text += fmt::format(" -> {} (kernel {}, stride {})", fmt::join(layer.output_image(), " x "),
                          layer.kernel, layer.stride);
    }
    if (layer.activation != Activation::none) text += fmt::format(" {}", name_of(layer.activation));
  }
  return text;
}

}  // namespace troupe
