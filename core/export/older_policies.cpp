#include "core/export/older_policies.hpp"

#include <numeric>

#include <nlohmann/json.hpp>

#include "core/model/encoder.hpp"
#include "core/model/model_spec.hpp"
#include "core/support/json.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t most_layers = 2048;

json layer_json(const char* kind, const std::string& name, size_t outputs,
                std::string_view activation = "none") {
  return {{"kind", kind}, {"name", name}, {"outputs", outputs}, {"activation", activation}};
}

/// A convolution's outputs are counted in channels.
json convolution_json(const std::string& name, size_t channels, size_t kernel, size_t stride,
                      std::string_view activation) {
  json layer = layer_json("convolution", name, channels, activation);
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
    refuse_custom_model(name);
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
    layers.push_back(layer_json("linear", name, dimension(tensors, name + ".weight", 0), activation));
  }
}

/// The first takes the observation, and each later one the outputs of the last.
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
    if (is_encoder && network.output_shape().size() != 3) fail("an image's network must be all convolutions");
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
    trunk.push_back(layer_json("custom", custom, 0));
  if (const size_t units = count_at(description, "lstm"); units > 0) {
    add_linear_layers(trunk, tensors, "body", activation);
    trunk.push_back(layer_json("lstm", "lstm", units));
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

/// Each choice's expected value, from its logits over the atoms.
Value expected_values(Graph& g, const Value& outputs) {
  const GreedyRule& rule = g.model().greedy;
  const size_t choices = g.agent().action.total_choices(), atoms = rule.atoms.size();
  std::vector<Value> each;
  each.reserve(choices);
  for (size_t choice = 0; choice < choices; ++choice) each.push_back(slice(outputs, choice * atoms, atoms));
  const Value shift = !rule.dueling ? g.constant(0)
                                    : slice(outputs, choices * atoms, atoms) -
                                          std::accumulate(each.begin() + 1, each.end(), each[0]) /
                                              static_cast<double>(choices);
  for (Value& own : each) own = sum(softmax(shift + own) * g.constant(rule.atoms));
  return concatenate(each);
}

}  // namespace

Value action_by_rule(Graph& g) {
  const GreedyRule& rule = g.model().greedy;
  const Space& action = g.agent().action;
  Value outputs = g.network(rule.network, {g.features(g.observation())});
  if ((!rule.atoms.empty() && action.kind() != Space::Kind::discrete) ||
      outputs.width() < rule.outputs_for(action.continuous_size() + action.total_choices()))
    fail("its network does not fit its action");
  if (!rule.atoms.empty()) outputs = expected_values(g, outputs);
  const std::optional<Value> mask = g.mask();
  std::vector<Value> parts;
  for (size_t i = 0, flags = 0, first = 0; i < action.size(); ++i) {
    const size_t count = action.choices()[i];
    const Value own = slice(outputs, first, std::max<size_t>(count, 1));
    parts.push_back(count > 0       ? argmax(mask ? where(slice(*mask, flags, count), own, -HUGE_VAL) : own)
                    : rule.squashed ? tanh(own)
                                    : own);
    flags += count;
    first += own.width();
  }
  return concatenate(parts);
}

void read_layers(const json& description, bool is_format1, ExportedPolicy& policy) {
  const Space& observation = policy.agent.observation;
  const size_t images = ObservationLayout(observation).images().size();
  for (NetworkSpec& network : networks_from_json(
           is_format1 ? networks_of_format1(description, policy.tensors) : description.at("networks"),
           observation)) {
    policy.model.greedy.network = network.name;
    policy.model.encoders().size() < images ? policy.model.add_encoder(std::move(network))
                                            : policy.model.add(std::move(network));
  }
  graph::Record& record =
      policy.records.emplace(ExportedPolicy::greedy, graph::Record(graph::Record::Phase::acting))
          .first->second;
  const AgentSpec agent = policy.masked_agent();
  Graph g(record, policy.model, agent);
  ExportedPolicy::finish(g, record, action_by_rule(g), true);
}

}  // namespace troupe
