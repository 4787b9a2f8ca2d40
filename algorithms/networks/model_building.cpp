#include "core/learner/graph_algorithm.hpp"
#include "core/model/convolutions.hpp"
#include "core/model/custom_model.hpp"
#include "core/model/registered_layer.hpp"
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

/// The zeros to put before and after one side of an image.
std::pair<size_t, size_t> padding_of(size_t side, size_t kernel, size_t stride, std::string_view rule) {
  if (rule == "same") {
    const size_t total = std::max((side - 1) / stride * stride + kernel, side) - side;
    return {total / 2, total - total / 2};
  }
  if (rule == "none" || side < kernel) return {0, 0};
  const size_t missing = (stride - (side - kernel) % stride) % stride;
  // A window that would hold nothing but zeros sees no more.
  return {0, missing < kernel ? missing : 0};
}

Window padded(Window window, const Shape& image, std::string_view rule) {
  std::tie(window.before.height, window.after.height) =
      padding_of(image[0], window.kernel.height, window.stride.height, rule);
  std::tie(window.before.width, window.after.width) =
      padding_of(image[1], window.kernel.width, window.stride.width, rule);
  return window;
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
      const Window window =
          padded({layers.kernels[i], layers.strides[i]}, network.output_shape(), config.model.conv_padding);
      network.convolution(layers.channels[i], window, fmt::format("{}.{}", stem, i));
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

/// The start of a trunk whose layers get an image with its channels last, and a Box as it is shaped.
NetworkSpec in_own_shape(const Space& observation, size_t inputs) {
  if (observation.kind() == Space::Kind::image)
    return NetworkSpec::on_image(TrunkSpec::name, observation.image_shape());
  NetworkSpec trunk(TrunkSpec::name, inputs);
  const Shape& shape = observation.shape();
  if (observation.kind() == Space::Kind::box && shape.size() > 1 && byte_count(DType::u8, shape) == inputs)
    trunk.add("", [&](const Scope&, const Value& x) { return reshape(x, shape); });
  return trunk;
}

CustomLayer custom_layer(ModelSpec& model, const Config& config, const AgentSpec& agent, size_t inputs) {
  const auto* entry = Registry<CustomModel>::find(config.model.custom);
  if (!entry) {
    std::vector<std::string> names = Registry<RegisteredLayer>::names();
    std::ranges::copy(Registry<CustomModel>::names(), std::back_inserter(names));
    config.refuse("model.custom", "no model is registered as {}; this program has [{}]",
                  in_quotes(config.model.custom), quoted_list(names));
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
  add_hidden(network, config, hidden.value_or(model.trunk().is_recurrent() ? Shape() : config.model.hidden),
             name);
  model.add(network.linear(outputs, output_gain));
}

ModelSpec with_trunk(const Config& config, const AgentSpec& agent, bool hidden_layers,
                     const Recurrence& recurrence) {
  if (recurrence.lstm > 0 && recurrence.gru > 0)
    config.refuse("model.gru", "a model has an LSTM or a GRU, not both; set model.lstm or model.gru to 0");
  ModelSpec model;
  const Encoder encoder(agent.observation);
  NetworkSpec trunk(TrunkSpec::name, encoder.layout().images().empty() || !config.model.torch.empty()
                                         ? encoder.width()
                                         : add_encoders(model, config, encoder));
  if (!config.model.torch.empty()) {
    TorchEncoder::add_to(config.model.encoders.at(encoder_inputs(agent.observation)), trunk, model);
  } else if (const auto* entry = Registry<RegisteredLayer>::find(config.model.custom)) {
    trunk = in_own_shape(agent.observation, trunk.inputs()).add(entry->name, entry->make()->layer);
  } else if (!config.model.custom.empty()) {
    trunk.add(custom_layer(model, config, agent, trunk.inputs()));
  } else if (agent.observation.kind() == Space::Kind::image && !config.model.conv_channels.empty()) {
    trunk = convolutions(config, TrunkSpec::name, "conv", agent.observation.image_shape());
  }
  if (hidden_layers) add_hidden(trunk, config, config.model.hidden, "body");
  if (recurrence.lstm > 0) trunk.lstm(recurrence.lstm, "lstm");
  if (recurrence.gru > 0) trunk.gru(recurrence.gru, "gru");
  model.add(std::move(trunk));
  return model;
}

}  // namespace

ModelSpec start_model(const Config& config, const AgentSpec& agent, const Recurrence& recurrence) {
  return with_trunk(config, agent, recurrence.active(), recurrence);
}

ModelSpec start_model_with_hidden_layers(const Config& config, const AgentSpec& agent,
                                         const Recurrence& recurrence) {
  return with_trunk(config, agent, true, recurrence);
}

void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs) {
  add_mlp(model, config, name, {}, outputs, output_gain, extra_inputs);
}

void CriticOptions::declare(Options& o, const bool* shared) {
  const auto unless_shared = [shared](Option& option) {
    if (shared) option.only_with("model.shared = false", [shared] { return !*shared; });
  };
  unless_shared(
      o.add("model.critic_hidden", &hidden,
            "The widths of the critic's hidden layers, after any recurrent one. Without it, they are "
            "like the policy's.")
          .fixed()
          .within(1, 16384)
          .or_empty());
  unless_shared(o.add("model.critic_encoder", &own_encoder,
                      "The critic has convolutions or an encoder of its own, and the policy's loss alone "
                      "trains the policy's.")
                    .fixed());
}

void CriticOptions::add_critic(ModelSpec& model, const Config& config, const std::string& name,
                               size_t extra_inputs, size_t outputs) const {
  try {
    if (own_encoder) model.add_critic_encoder();
  } catch (const Error& error) {
    config.refuse("model.critic_encoder", "{}; set model.critic_encoder = false", error.what());
  }
  add_mlp(model, config, name, hidden, outputs, 1, extra_inputs);
}

}  // namespace troupe
