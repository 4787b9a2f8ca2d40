#include "core/spec/torch_encoder.hpp"

#include <nlohmann/json.hpp>

#include "core/backends/torch_module.hpp"
#include "core/data/observation_layout.hpp"
#include "core/envs/spec_json.hpp"
#include "core/model/network_json.hpp"
#include "core/support/json.hpp"
#include "core/support/registry.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;

std::string file_name(size_t index, const char* extension) {
  return fmt::format("encoder-{}.{}", index, extension);
}

constexpr const char* layer_name = "model.torch";

CustomLayer script_layer(const std::shared_ptr<const TorchEncoder>& encoder, const json& description,
                         ModelSpec& model) {
  CustomLayer layer{.name = layer_name,
                    .outputs = static_cast<size_t>(count_from_json(description.at("features"), "features")),
                    .first_tensor = model.tensors().size()};
  for (const json& tensor : description.at("tensors"))
    model.add_tensor(tensor.at("name"), tensor.at("shape").get<Shape>(), {});
  layer.make = [encoder] {
    if (encoder->code.rows() == 0) {
      fail<UsageError>(
          "this run's encoder is a saved PyTorch module, which is code; if you trust whoever made it, add "
          "--trust, or trust=True in Python");
    }
    return graph::torch_module().load_encoder(encoder->code.bytes());
  };
  return layer;
}

}  // namespace

void TorchEncoder::add_to(const std::shared_ptr<const TorchEncoder>& encoder, NetworkSpec& trunk,
                          ModelSpec& model) try {
  const json description = parse_json(encoder->description);
  model.has_torch_encoder = true;
  if (!description.contains("acting"))
    return static_cast<void>(trunk.add(script_layer(encoder, description, model)));
  trunk.add("encoder", [&](const Scope& s, const Value& x) {
    return described_layer(s, x, description, encoder->first_values);
  });
  const json calls =
      encoder->code.rows() == 0
          ? json()
          : parse_json({reinterpret_cast<const char*>(encoder->code.row(0)), encoder->code.rows()});
  for (const json& name : description.at("foreign"))
    trunk.foreign.push_back({name, calls.is_null() ? "" : json_text(calls.at(trunk.foreign.size()))});
} catch (const json::exception& error) {
  fail("the description of the encoder is not well formed: {}", error.what());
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
    if (encoder->code.rows() > 0)
      files.add(file_name(index, description.contains("acting") ? "aten" : "pt"), encoder->code);
    ++index;
  }
  return files;
}

TorchEncoders encoders_in(const Batch& files, bool with_code) {
  TorchEncoders encoders;
  for (size_t i = 0; const Array* file = files.find(file_name(i, "json")); ++i) {
    auto encoder = std::make_shared<TorchEncoder>();
    const auto text = file->view<uint8_t>();
    encoder->description.assign(text.begin(), text.end());
    for (const char* extension : {"pt", "aten"}) {
      if (const Array* code = files.find(file_name(i, extension)); code && with_code) encoder->code = *code;
    }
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
    const auto* compiler = Registry<EncoderCompiler>::find("python");
    if (!compiler) fail("this program cannot run Python");
    config.model.encoders[inputs] = std::make_shared<TorchEncoder>(compiler->make()->compile(config, inputs));
  } catch (const Error& error) {
    config.refuse(key, "cannot use {}: {}", config.model.torch, error.what());
  }
}

}  // namespace troupe
