#include "algorithms/common/model_building.hpp"

#include <numbers>

#include "algorithms/torch/custom_model.hpp"
#include "algorithms/torch/torch_device.hpp"

namespace troupe {
namespace {

constexpr float hidden_gain = std::numbers::sqrt2_v<float>;

Activation activation_of(const Config& config) {
  return config.model.activation == "relu" ? Activation::relu : Activation::tanh;
}

void add_convolutions(ModelSpec& model, const Config& config, const Shape& image) {
  const auto& settings = config.model;
  Shape shape = model.trunk().image = image;
  model.trunk().strides = settings.conv_strides;
  for (size_t i = 0; i < settings.conv_channels.size(); ++i) {
    const size_t kernel = settings.conv_kernels[i];
    if (kernel > std::min(shape[1], shape[2])) {
      config.refuse("model.conv_kernels", "convolution {} has a kernel of {} and an input of only {} x {}", i,
                    kernel, shape[1], shape[2]);
    }
    const size_t channels = settings.conv_channels[i];
    model.add_tensor(fmt::format("conv.{}.weight", i), {channels, shape[0], kernel, kernel},
                     {.gain = hidden_gain});
    model.add_tensor(fmt::format("conv.{}.bias", i), {channels}, {});
    const auto swept = [&](size_t side) { return (side - kernel) / settings.conv_strides[i] + 1; };
    shape = {channels, swept(shape[1]), swept(shape[2])};
  }
  model.trunk().outputs = shape[0] * shape[1] * shape[2];
}

void add_custom(ModelSpec& model, const Config& config, const AgentSpec& agent) {
  const auto* entry = Registry<CustomModel>::find(config.model.custom);
  if (!entry) {
    config.refuse("model.custom", "no model is registered as {}; this program has [{}]",
                  in_quotes(config.model.custom), quoted_list(Registry<CustomModel>::names()));
  }
  CustomModel::Layout layout = entry->make()->declare(model, agent.observation, model.trunk().inputs);
  model.trunk().custom = entry->name;
  model.trunk().outputs = layout.features;
  model.trunk().metrics = std::move(layout.metrics);
}

void add_lstm(ModelSpec& model, const Config& config, size_t units) {
  Shape widths = config.model.hidden;
  widths.insert(widths.begin(), model.trunk().outputs);
  if (widths.size() > 1) model.add_mlp("body", widths, activation_of(config), hidden_gain);
  model.add_tensor("lstm.input", {4 * units, widths.back()}, {.gain = 1});
  model.add_tensor("lstm.recurrent", {4 * units, units}, {.gain = 1});
  model.add_tensor("lstm.bias", {4 * units}, {});
  model.trunk().lstm = model.trunk().outputs = units;
}

}  // namespace

ModelSpec start_model(const Config& config, const AgentSpec& agent, size_t lstm) {
  ModelSpec model;
  model.trunk().inputs = model.trunk().outputs = Encoder(agent.observation).width();
  if (!config.model.custom.empty()) {
    add_custom(model, config, agent);
  } else if (agent.observation.kind() == Space::Kind::image) {
    add_convolutions(model, config, agent.observation.image_shape());
  }
  if (lstm > 0) add_lstm(model, config, lstm);
  return model;
}

void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs) {
  Shape widths = model.trunk().lstm > 0 ? Shape() : config.model.hidden;
  widths.insert(widths.begin(), model.trunk().outputs + extra_inputs);
  widths.push_back(outputs);
  model.add_mlp(name, std::move(widths), activation_of(config), output_gain);
}

void TwoBackendAlgorithm::check_device(const std::string& device) const {
  if (device != "cpu") check_torch_device(device);
}

}  // namespace troupe
