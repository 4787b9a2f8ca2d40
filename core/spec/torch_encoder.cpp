#include "core/spec/torch_encoder.hpp"

#include <nlohmann/json.hpp>

#include "core/data/observation_layout.hpp"
#include "core/envs/spec_json.hpp"
#include "core/support/json.hpp"
#include "core/support/registry.hpp"

namespace troupe {
namespace {

using nlohmann::json;

std::string file_name(size_t index, const char* extension) {
  return fmt::format("encoder-{}.{}", index, extension);
}

}  // namespace

LayerSpec TorchEncoder::declare(const std::shared_ptr<const TorchEncoder>& encoder, ModelSpec& model) {
  LayerSpec layer;
  layer.kind = LayerSpec::Kind::custom;
  layer.name = layer_name;
  layer.first_tensor = model.tensors().size();
  try {
    const json description = parse_json(encoder->description);
    layer.outputs = static_cast<size_t>(count_from_json(description.at("features"), "features"));
    std::span<const float> rest = encoder->first_values;
    for (const json& tensor : description.at("tensors")) {
      const auto shape = tensor.at("shape").get<Shape>();
      const std::span<const float> own = rest.first(std::min(byte_count(DType::u8, shape), rest.size()));
      rest = rest.subspan(own.size());
      model.add_tensor(
          tensor.at("name"), shape,
          {.values = own.empty() ? nullptr : std::make_shared<std::vector<float>>(own.begin(), own.end())});
    }
  } catch (const json::exception& error) {
    fail("the description of the encoder is not well formed: {}", error.what());
  }
  layer.make_custom = [encoder] {
    if (encoder->code.rows() == 0) {
      fail<UsageError>(
          "this run's encoder is a saved PyTorch module, which is code; if you trust whoever made it, add "
          "--trust, or trust=True in Python");
    }
    return graph::torch_module().load_encoder(encoder->code.bytes());
  };
  return layer;
}

std::string encoder_inputs(const Space& observation) {
  json inputs{{"observation", space_to_json(observation)}, {"images", json::array()}};
  const ObservationLayout layout(observation);
  for (const ImageLeaf& image : layout.images())
    inputs["images"].push_back({{"name", image.name}, {"shape", image.shape}, {"scale", image.scale}});
  return json_text(inputs);
}

Batch encoder_files(const TorchEncoders& encoders) {
  Batch files;
  size_t index = 0;
  for (const auto& [inputs, encoder] : encoders) {
    json description = parse_json(encoder->description);
    description["inputs"] = inputs;
    const std::string text = json_text(description);
    files.add(file_name(index, "json"), Array::of(std::vector<uint8_t>(text.begin(), text.end())));
    files.add(file_name(index++, "pt"), encoder->code);
  }
  return files;
}

TorchEncoders encoders_in(const Batch& files, bool with_code) {
  TorchEncoders encoders;
  for (size_t i = 0; const Array* file = files.find(file_name(i, "json")); ++i) {
    auto encoder = std::make_shared<TorchEncoder>();
    const auto text = file->view<uint8_t>();
    encoder->description.assign(text.begin(), text.end());
    if (with_code) encoder->code = files[file_name(i, "pt")];
    const json inputs = parse_json(encoder->description)["inputs"];
    if (!inputs.is_string()) fail("{} does not describe an encoder", file_name(i, "json"));
    encoders[inputs.get<std::string>()] = std::move(encoder);
  }
  return encoders;
}

void need_encoder(Config& config, const Space& observation) {
  constexpr const char* key = "model.torch";
  const std::string inputs = encoder_inputs(observation);
  if (config.model.encoders.contains(inputs)) return;
  if (config.model.encoders_were_saved)
    config.refuse(key, "the checkpoint has no encoder for the observation {}", observation.describe());
  if (!config.model.custom.empty()) config.refuse(key, "give model.torch or model.custom, not both");
  if (config.model.torch.find(':') == std::string::npos)
    config.refuse(key, "\"model.torch\" must be module:name, not {}", in_quotes(config.model.torch));
  try {
    graph::torch_module();
    const auto* compiler = Registry<EncoderCompiler>::find("python");
    if (!compiler) fail("this program cannot run Python");
    config.model.encoders[inputs] = std::make_shared<TorchEncoder>(compiler->make()->compile(config, inputs));
  } catch (const Error& error) {
    config.refuse(key, "cannot use {}: {}", config.model.torch, error.what());
  }
}

}  // namespace troupe
