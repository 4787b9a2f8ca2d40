#include "algorithms/networks/observed_parts.hpp"
#include "core/learner/graph_algorithm.hpp"
#include "core/model/custom_model.hpp"
#include "core/model/registered_layer.hpp"
#include "core/spec/run_spec.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

/// Lee et al. 2025, "SimBa". Block `i` is called `STEM.i`.
void add_blocks(NetworkSpec& network, const Config& config, const Shape& widths, const std::string& stem) {
  const Activation activation = activation_named(config.model.activation);
  const auto block = [activation](const Scope& s, const Value& x) {
    const Value inner = activate(linear(s / "up", layer_norm(s / "norm", x), 4 * x.width()), activation);
    return x + linear(s / "down", inner, x.width(), 1);
  };
  for (size_t i = 0; i < widths.size(); ++i) {
    if (i == 0 || widths[i] != widths[i - 1]) network.linear(widths[i], 1, fmt::format("{}.in.{}", stem, i));
    network.add(fmt::format("{}.{}", stem, i), block, "block");
  }
  if (!widths.empty()) network.layer_norm(stem + ".norm");
}

/// Layer `i` is called `STEM.i`, and its norm `STEM.norm.i`.
void add_hidden(NetworkSpec& network, const Config& config, const Shape& widths, const std::string& stem) {
  if (config.model.network == "residual") return add_blocks(network, config, widths, stem);
  for (size_t i = 0; i < widths.size(); ++i) {
    network.linear(widths[i], NetworkSpec::hidden_gain, fmt::format("{}.{}", stem, i));
    if (config.model.layer_norm) network.layer_norm(fmt::format("{}.norm.{}", stem, i));
    network.activate(activation_named(config.model.activation));
  }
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

void add_mlp(ModelSpec& model, const Config& config, NetworkSpec network, const Shape& hidden, size_t outputs,
             float output_gain, size_t extra_inputs) {
  if (extra_inputs > 0) network.concatenate(extra_inputs);
  add_hidden(network, config, hidden, std::string(network.name));
  model.add(network.linear(outputs, output_gain));
}

/// None, if the config's came before a recurrent layer.
Shape hidden_of_head(const ModelSpec& model, const Config& config) {
  return model.trunk().is_recurrent() && model.trunk().has_hidden_layers ? Shape() : config.model.hidden;
}

std::optional<KeyView> view_of(const Space& whole, const Space& part) {
  return part.size() == whole.size() ? std::nullopt : std::optional(KeyView(whole, part));
}

/// The built-in layers for an observation's images, sets, large choices and histories.
ModelSpec usual_encoders(const Config& config, const Space& observation) {
  ModelSpec model;
  const Encoder encoder(observation);
  NetworkSpec trunk(TrunkSpec::name, add_encoders(model, config, encoder));
  add_sets_and_embeddings(trunk, config, encoder);
  add_changes(trunk, encoder);
  model.add(std::move(trunk));
  return model;
}

/// A recurrent layer whose outputs stand beside its inputs.
void add_memory_beside(NetworkSpec& trunk, const Recurrence& recurrence) {
  const size_t state = trunk.add_input(recurrence.state_size()), units = recurrence.lstm + recurrence.gru;
  const auto layer = [&](const Scope& s, const Value& x) {
    const Value seen = relu(linear(s / "body.0", flatten(x), units));
    return concatenate({flatten(x), recurrence.gru > 0 ? gru(s / "gru", seen, s.argument(state))
                                                       : lstm(s / "lstm", seen, s.argument(state))});
  };
  trunk.add("", layer, fmt::format("itself and {} {},", recurrence.gru > 0 ? "GRU" : "LSTM", units));
}

/// Where the config's hidden layers go.
enum class Hidden : uint8_t { in_trunk, in_heads };

ModelSpec with_trunk(const Config& config, AgentSpec agent, Hidden hidden, const Recurrence& recurrence) {
  if (recurrence.lstm > 0 && recurrence.gru > 0)
    config.refuse("model.gru", "a model has an LSTM or a GRU, not both; set model.lstm or model.gru to 0");
  ModelSpec model;
  const Space& whole = model.observation.emplace(agent.observation);
  agent.observation = keys_seen(config, "model.policy_inputs", config.model.policy_inputs, whole);
  model.policy_view = view_of(whole, agent.observation);
  const Encoder encoder(agent.observation);
  NetworkSpec trunk(TrunkSpec::name, encoder.layout().images().empty() || !config.model.torch.empty()
                                         ? encoder.width()
                                         : add_encoders(model, config, encoder));
  bool embeds = false;
  if (!config.model.torch.empty()) {
    TorchEncoder::add_to(config.model.encoders.at(encoder_inputs(agent.observation)), trunk, model);
  } else if (const auto* entry = Registry<RegisteredLayer>::find(config.model.custom)) {
    trunk = in_own_shape(agent.observation, trunk.inputs()).add(entry->name, entry->make()->layer);
  } else if (!config.model.custom.empty()) {
    trunk.add(custom_layer(model, config, agent, trunk.inputs()));
  } else if (agent.observation.kind() == Space::Kind::image &&
             (!config.model.conv_channels.empty() || config.model.convolutions == "impala")) {
    trunk = convolutions(config, TrunkSpec::name, "conv", agent.observation.image_shape());
  } else {
    // A critic embeds those of the other keys.
    embeds = add_sets_and_embeddings(trunk, config, encoder) || model.policy_view.has_value();
    add_changes(trunk, encoder);
  }
  if (hidden == Hidden::in_trunk) {
    add_hidden(trunk, config, config.model.hidden, "body");
    if (recurrence.lstm > 0) trunk.lstm(recurrence.lstm, "lstm");
    if (recurrence.gru > 0) trunk.gru(recurrence.gru, "gru");
  } else if (recurrence.active()) {
    add_memory_beside(trunk, recurrence);
  }
  model.add(std::move(trunk));
  model.trunk().has_hidden_layers = hidden == Hidden::in_trunk;
  model.trunk().embeds_choices = embeds;
  return model;
}

}  // namespace

ModelSpec start_model(const Config& config, const AgentSpec& agent, const Recurrence& recurrence) {
  return with_trunk(config, agent, recurrence.active() ? Hidden::in_trunk : Hidden::in_heads, recurrence);
}

ModelSpec start_model_with_hidden_layers(const Config& config, const AgentSpec& agent,
                                         const Recurrence& recurrence) {
  return with_trunk(config, agent, Hidden::in_trunk, recurrence);
}

ModelSpec start_model_for_critics(const Config& config, const AgentSpec& agent,
                                  const Recurrence& recurrence) {
  return with_trunk(config, agent, Hidden::in_heads, recurrence);
}

void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs) {
  add_mlp(model, config, {name, model.trunk().outputs}, hidden_of_head(model, config), outputs, output_gain,
          extra_inputs);
}

void CriticOptions::declare(Options& o, const bool* shared) {
  const auto unless_shared = [shared](Option& option) {
    if (shared) option.only_with("model.shared = false", [shared] { return !*shared; });
  };
  unless_shared(o.add("model.critic_inputs", &inputs,
                      "The keys of a Dict observation that the critic sees. Without it, all.")
                    .gives_weights_meaning()
                    .or_empty());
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

void CriticOptions::add_encoder(ModelSpec& model, const Config& config) const {
  if (model.has_critic_inputs()) return;
  if (const std::optional<Space>& whole = model.observation) {
    const Space own = keys_seen(config, "model.critic_inputs", inputs, *whole);
    if (own != (model.policy_view ? model.policy_view->space : *whole))
      return model.add_critic_inputs(usual_encoders(config, own), view_of(*whole, own));
  }
  try {
    if (own_encoder) model.add_critic_encoder();
  } catch (const Error& error) {
    config.refuse("model.critic_encoder", "{}; set model.critic_encoder = false", error.what());
  }
}

void CriticOptions::add_critic(ModelSpec& model, const Config& config, const std::string& name,
                               size_t extra_inputs, size_t outputs) const {
  add_encoder(model, config);
  const Shape usual = model.has_critic_inputs() ? config.model.hidden : hidden_of_head(model, config);
  add_mlp(model, config, {name, model.critic_features()}, hidden.value_or(usual), outputs, 1, extra_inputs);
}

}  // namespace troupe
