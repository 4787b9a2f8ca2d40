#include "core/export/network_json.hpp"

#include <nlohmann/json.hpp>

#include "core/model/encoder.hpp"
#include "core/model/model_spec.hpp"
#include "core/support/json.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;
using Kind = LayerSpec::Kind;

constexpr size_t most_layers = 2048;
constexpr std::array kind_names{"linear", "convolution", "lstm", "layer_norm", "concatenate", "custom"};

json layer_json(Kind kind, const std::string& name, size_t outputs, std::string_view activation = "none") {
  return {{"kind", kind_names[static_cast<size_t>(kind)]},
          {"name", name},
          {"outputs", outputs},
          {"activation", activation}};
}

/// A convolution's outputs are counted in channels.
json convolution_json(const std::string& name, size_t channels, size_t kernel, size_t stride,
                      std::string_view activation) {
  json layer = layer_json(Kind::convolution, name, channels, activation);
  layer.update({{"kernel", kernel}, {"stride", stride}});
  return layer;
}

size_t count_at(const json& object, const char* key) {
  return static_cast<size_t>(count_from_json(object.at(key), key));
}

void add_layer(NetworkSpec& network, const json& layer) {
  const auto kind = layer.at("kind").get<std::string>();
  const auto name = layer.at("name").get<std::string>();
  const size_t outputs = count_at(layer, "outputs");
  if (kind == "linear") {
    network.linear(outputs, 1, name);
  } else if (kind == "convolution") {
    network.convolution(outputs, count_at(layer, "kernel"), count_at(layer, "stride"), name);
  } else if (kind == "lstm") {
    network.lstm(outputs, name);
  } else if (kind == "layer_norm") {
    network.layer_norm(name);
  } else if (kind == "custom") {
    fail(
        "the model {} is C++ code, which the inference library cannot run; serve the run with a program that "
        "has that code, through a Driver or its act command",
        in_quotes(name));
  } else {
    fail("it has a layer of the unknown kind {}", in_quotes(kind.substr(0, 40)));
  }
  for (const Activation activation : {Activation::none, Activation::relu, Activation::tanh}) {
    if (layer.at("activation") == name_of(activation)) return static_cast<void>(network.activate(activation));
  }
  fail("its activation is neither relu nor tanh");
}

size_t dimension(const Batch& tensors, const std::string& name, size_t index) {
  const Shape& shape = tensors[name].shape();
  if (index >= shape.size()) fail("its tensor {} has the wrong shape", in_quotes(name));
  return shape[index];
}

/// Adds the layers `STEM.0`, `STEM.1` and so on.
void add_linear_layers(json& layers, const Batch& tensors, const std::string& stem,
                       const std::string& activation) {
  for (size_t i = 0; tensors.find(fmt::format("{}.{}.weight", stem, i)); ++i) {
    const std::string name = fmt::format("{}.{}", stem, i);
    layers.push_back(layer_json(Kind::linear, name, dimension(tensors, name + ".weight", 0), activation));
  }
}

}  // namespace

json networks_to_json(std::span<const NetworkSpec> networks) {
  json list = json::array();
  for (const NetworkSpec& network : networks) {
    json layers = json::array();
    for (const LayerSpec& layer : network.layers) {
      const std::string_view activation = name_of(layer.activation);
      layers.push_back(
          layer.kind == Kind::convolution
              ? convolution_json(layer.name, layer.channels, layer.kernel, layer.stride, activation)
              : layer_json(layer.kind, layer.name, layer.kind == Kind::custom ? 0 : layer.outputs,
                           activation));
    }
    list.push_back({{"name", network.name}, {"layers", std::move(layers)}});
  }
  return list;
}

std::vector<NetworkSpec> networks_from_json(const json& networks, const Space& observation) {
  const Encoder encoder(observation);
  const std::vector<ImageLeaf>& images = encoder.layout().images();
  if (!networks.is_array() || networks.size() <= images.size() || networks.size() > images.size() + 2)
    fail("it must have one network, or a trunk and one, after those of its images");
  std::vector<NetworkSpec> specs;
  size_t inputs = images.empty() ? encoder.width() : encoder.vector_width();
  for (const json& described : networks) {
    const auto name = described.at("name").get<std::string>();
    const bool is_encoder = specs.size() < images.size();
    if ((name == TrunkSpec::name) != (!is_encoder && specs.size() + 1 < networks.size()))
      fail("only the first of two networks is the trunk");
    NetworkSpec network = is_encoder ? NetworkSpec::on_image(name, images[specs.size()].shape)
                          : specs.empty() && observation.kind() == Space::Kind::image
                              ? NetworkSpec::on_image(name, observation.image_shape())
                              : NetworkSpec(name, inputs);
    const json& layers = described.at("layers");
    if (layers.empty() || layers.size() > most_layers)
      fail("a network must have from 1 to {} layers", most_layers);
    for (const json& layer : layers) add_layer(network, layer);
    if (is_encoder &&
        std::ranges::count(network.layers, Kind::convolution, &LayerSpec::kind) != std::ssize(layers))
      fail("an image's network must be all convolutions");
    inputs = (is_encoder ? inputs : 0) + network.outputs();
    specs.push_back(std::move(network));
  }
  return specs;
}

json networks_of_format1(const json& description, const Batch& tensors) {
  const auto activation = description.at("activation").get<std::string>();
  if (activation != "relu" && activation != "tanh") fail("its activation is neither relu nor tanh");
  json trunk = json::array();
  for (const json& stride : description.at("conv_strides")) {
    const std::string name = fmt::format("conv.{}", trunk.size());
    trunk.push_back(convolution_json(name, dimension(tensors, name + ".weight", 0),
                                     dimension(tensors, name + ".weight", 2),
                                     static_cast<size_t>(count_from_json(stride, "conv_strides")), "relu"));
  }
  if (const auto custom = description.at("custom").get<std::string>(); !custom.empty())
    trunk.push_back(layer_json(Kind::custom, custom, 0));
  if (const size_t units = count_at(description, "lstm"); units > 0) {
    add_linear_layers(trunk, tensors, "body", activation);
    trunk.push_back(layer_json(Kind::lstm, "lstm", units));
  }

  const auto name = description.at("network").get<std::string>();
  json head = json::array();
  add_linear_layers(head, tensors, name, activation);
  if (!head.empty()) head.back()["activation"] = "none";
  json networks = json::array();
  if (!trunk.empty()) networks.push_back({{"name", TrunkSpec::name}, {"layers", std::move(trunk)}});
  networks.push_back({{"name", name}, {"layers", std::move(head)}});
  return networks;
}

}  // namespace troupe
