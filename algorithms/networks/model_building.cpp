#include "core/learner/graph_algorithm.hpp"
#include "core/model/convolutions.hpp"
#include "core/model/custom_model.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

/// Layer `i` is called `STEM.i`, and its norm `STEM.norm.i`.
void add_hidden(NetworkSpec& network, const Config& config, const Shape& widths, const std::string& stem) {
  for (size_t i = 0; i < widths.size(); ++i) {
    network.linear(widths[i], NetworkSpec::hidden_gain, fmt::format("{}.{}", stem, i));
    if (config.model.layer_norm) network.layer_norm(fmt::format("{}.norm.{}", stem, i));
    network.activate(activation_named(config.model.activation));
  }
}

/// Layer `i` is called `STEM.i`.
NetworkSpec convolutions(const Config& config, const std::string& name, const std::string& stem,
                         const Shape& image) {
  Convolutions layers{config.model.conv_channels, config.model.conv_kernels, config.model.conv_strides};
  const size_t side = std::min(image[1], image[2]);
  // Each cell of a small grid matters, so none is stepped over.
  if (layers.channels.empty())
    layers = side >= 3 && side < 16 ? Convolutions{{16}, {3}, {1}} : Convolutions::for_image(side);
  NetworkSpec network = NetworkSpec::on_image(name, image);
  for (size_t i = 0; i < layers.channels.size(); ++i) {
    try {
      network.convolution(layers.channels[i], layers.kernels[i], layers.strides[i],
                          fmt::format("{}.{}", stem, i));
    } catch (const Error& error) {
      config.refuse("model.conv_kernels", "{}", error.what());
    }
    network.activate(Activation::relu);
  }
  return network;
}

/// Returns the width of all that they give, with the observation's other numbers.
size_t add_encoders(ModelSpec& model, const Config& config, const Encoder& encoder) {
  size_t width = encoder.vector_width();
  for (const ImageLeaf& image : encoder.layout().images()) {
    std::string name = image.name.empty() ? "image" : "image." + image.name;
    std::ranges::replace_if(name, [](unsigned char c) { return c <= ' ' || c == '/'; }, '_');
    NetworkSpec network = convolutions(config, name, name + ".conv", image.shape);
    width += network.outputs();
    model.add_encoder(std::move(network));
  }
  return width;
}

CustomLayer custom_layer(ModelSpec& model, const Config& config, const AgentSpec& agent, size_t inputs) {
  const auto* entry = Registry<CustomModel>::find(config.model.custom);
  if (!entry) {
    config.refuse("model.custom", "no model is registered as {}; this program has [{}]",
                  in_quotes(config.model.custom), quoted_list(Registry<CustomModel>::names()));
  }
  CustomLayer layer{.name = entry->name, .first_tensor = model.tensors().size()};
  model.trunk().inputs = model.trunk().outputs = inputs;
  layer.make = [make = entry->make, observation = agent.observation, inputs, seed = config.seed] {
    std::shared_ptr<CustomModel> made = make();
    made->prepare(observation, inputs, seed);
    return made;
  };
  CustomModel::Layout layout = layer.make()->declare(model, agent.observation, inputs);
  layer.outputs = layout.features;
  layer.metrics = std::move(layout.metrics);
  return layer;
}

void add_mlp(ModelSpec& model, const Config& config, const std::string& name,
             const std::optional<Shape>& hidden, size_t outputs, float output_gain, size_t extra_inputs) {
  NetworkSpec network(name, model.trunk().outputs);
  if (extra_inputs > 0) network.concatenate(extra_inputs);
  add_hidden(network, config, hidden.value_or(model.trunk().lstm > 0 ? Shape() : config.model.hidden), name);
  model.add(network.linear(outputs, output_gain));
}

ModelSpec with_trunk(const Config& config, const AgentSpec& agent, bool hidden_layers, size_t lstm) {
  ModelSpec model;
  const Encoder encoder(agent.observation);
  NetworkSpec trunk(TrunkSpec::name, encoder.layout().images().empty() || !config.model.torch.empty()
                                         ? encoder.width()
                                         : add_encoders(model, config, encoder));
  if (!config.model.torch.empty()) {
    TorchEncoder::add_to(config.model.encoders.at(encoder_inputs(agent.observation)), trunk, model);
  } else if (!config.model.custom.empty()) {
    trunk.add(custom_layer(model, config, agent, trunk.inputs()));
  } else if (agent.observation.kind() == Space::Kind::image && !config.model.conv_channels.empty()) {
    trunk = convolutions(config, TrunkSpec::name, "conv", agent.observation.image_shape());
  }
  if (hidden_layers) add_hidden(trunk, config, config.model.hidden, "body");
  if (lstm > 0) trunk.lstm(lstm, "lstm");
  model.add(std::move(trunk));
  return model;
}

}  // namespace

ModelSpec start_model(const Config& config, const AgentSpec& agent, size_t lstm) {
  return with_trunk(config, agent, lstm > 0, lstm);
}

ModelSpec start_model_with_hidden_layers(const Config& config, const AgentSpec& agent, size_t lstm) {
  return with_trunk(config, agent, true, lstm);
}

void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs) {
  add_mlp(model, config, name, {}, outputs, output_gain, extra_inputs);
}

Option& CriticOptions::declare(Options& options) {
  return options
      .add(
          "model.critic_hidden", &hidden,
          "The widths of the critic's hidden layers, after any LSTM. Without it, they are like the policy's.")
      .within(1, 16384)
      .or_empty();
}

void CriticOptions::add_critic(ModelSpec& model, const Config& config, const std::string& name,
                               size_t extra_inputs, size_t outputs) const {
  add_mlp(model, config, name, hidden, outputs, 1, extra_inputs);
}

}  // namespace troupe
