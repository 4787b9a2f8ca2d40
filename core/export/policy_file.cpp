#include "core/export/policy_file.hpp"

#include <nlohmann/json.hpp>

#include "core/data/safetensors.hpp"
#include "core/envs/spec_json.hpp"
#include "core/export/network_json.hpp"
#include "core/model/encoder.hpp"
#include "core/support/checksum.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t most_model_tensors = 4096;

std::string checksum_of(const Batch& tensors, const std::string& description) {
  std::vector<Column> columns(tensors.columns().begin(), tensors.columns().end());
  std::ranges::sort(columns, {}, &Column::name);
  Checksum checksum;
  checksum.add(description);
  for (const auto& [name, array] : columns) checksum.add(name).add(array.bytes());
  return checksum.hex();
}

ExportedPolicy parse(const Array& bytes) {
  Metadata metadata;
  ExportedPolicy policy;
  policy.tensors = parse_safetensors(bytes, &metadata);
  if (!metadata.contains("policy")) fail("it is not an exported policy; `troupe export` writes one");
  const bool is_format1 = metadata["format"] == "1";
  if (!is_format1 && metadata["format"] != "2" && metadata["format"] != "3") {
    fail("it is a policy of format {:.20}, and this Troupe reads formats up to {}; upgrade Troupe",
         metadata["format"], ExportedPolicy::newest_format);
  }
  if (policy.tensors.columns().size() > most_model_tensors)
    fail("it has more tensors than the limit of {}", most_model_tensors);
  if (metadata["xxh128"] != checksum_of(policy.tensors, metadata["policy"]))
    fail("it does not match its checksum");
  const json description = parse_json(metadata["policy"]);
  policy.agent = {description.at("name"), space_from_json(description.at("observation"), "its observation"),
                  space_from_json(description.at("action"), "its action"), description.at("masked")};
  std::vector<PixelRange> ranges;
  for (const json& range : description.value("pixel_ranges", json::array()))
    ranges.push_back({range.at(0), range.at(1)});
  policy.agent.observation =
      policy.agent.observation.seeing(description.value("images", std::vector<std::string>()), ranges);
  policy.agent.action = policy.agent.action.narrowed_to(description.value("action_scale", 0.0F));
  policy.rule = {description.at("network"), description.at("squashed"),
                 description.value("atoms", std::vector<float>()), description.value("dueling", false)};
  policy.networks = networks_from_json(
      is_format1 ? networks_of_format1(description, policy.tensors) : description.at("networks"),
      policy.agent.observation);
  for (const char* key : {"format", "troupe", "policy", "xxh128"}) metadata.erase(key);
  policy.notes = std::move(metadata);
  return policy;
}

/// Format 2 adds a fixed epsilon to each variance, so it is taken out beforehand where they all allow
/// it.
Batch in_oldest_format(const Batch& filter) {
  if (!filter.find("epsilon")) return filter;
  const Moments moments(filter);
  constexpr double unseen = 1e100;  // Its scale rounds to 0.
  std::vector<double> means, squares;
  for (size_t i = 0; i < moments.size(); ++i) {
    const double spread = moments.variance(i) + moments.epsilon();
    if (moments.count() == 0 || (spread > 0 && spread < Moments::usual_epsilon)) return filter;
    means.push_back(moments.mean(i));
    squares.push_back(moments.count() * (spread > 0 ? spread - Moments::usual_epsilon : unseen));
  }
  return Moments(moments.count(), means, squares).state();
}

}  // namespace

ExportedPolicy ExportedPolicy::of(const PolicySpec& policy, const Batch& weights) {
  const ModelSpec& model = policy.model;
  if (model.greedy.network.empty())
    fail<UsageError>("the policy {} cannot be exported, since its model has no greedy rule",
                     in_quotes(policy.name));
  ExportedPolicy exported{policy.agent, model.greedy, {}, {}};
  exported.agent.name = policy.name;
  for (const std::string& name : model.encoders()) exported.networks.push_back(model.network(name));
  if (!model.trunk().empty()) exported.networks.push_back(model.network(TrunkSpec::name));
  exported.networks.push_back(model.network(model.greedy.network));
  const Encoder encoder(policy.agent.observation);
  size_t encoders = model.encoders().size();
  if (encoders != encoder.layout().images().size())
    fail<UsageError>("the policy {} cannot be exported, since its model has no encoders for its images",
                     in_quotes(policy.name));
  size_t inputs = encoders == 0 ? encoder.width() : encoder.vector_width();
  for (const NetworkSpec& network : exported.networks) {
    if (encoders > 0) {
      --encoders;
      inputs += network.outputs();
    } else if (network.find(LayerSpec::Kind::concatenate) ||
               network.inputs() != std::exchange(inputs, network.outputs()))
      fail<UsageError>(
          "the policy {} cannot be exported, since the network {} takes more than the observation gives",
          in_quotes(policy.name), in_quotes(network.name));
    for (const TensorSpec& tensor : model.tensors()) {
      if (tensor.offset < network.offset || tensor.offset >= network.offset + network.size) continue;
      exported.tensors.add(
          tensor.name, weights["parameters"].part(tensor.offset * sizeof(float), DType::f32, tensor.shape));
    }
  }
  exported.tensors.add_section("filter", in_oldest_format(weights.section("filter")));
  return exported;
}

ExportedPolicy ExportedPolicy::read(const fs::path& path) {
  File file(path, File::Mode::read);
  try {
    if (static_cast<double>(file.size()) > memory_limit() / 4)
      fail("it is larger than a quarter of this machine's memory");
    Array bytes(DType::u8, {file.size()});
    if (file.read(bytes.edit_bytes()) != bytes.rows()) fail("it was cut short while it was being read");
    return parse(bytes);
  } catch (const std::exception& error) {
    fail("cannot load the policy {}: {}", path.string(), error.what());
  }
}

void ExportedPolicy::write(const fs::path& path) const {
  const bool has_leaves = !ObservationLayout(agent.observation).images().empty();
  const bool plain_action = agent.action.parts().empty() && !agent.action.has_whole_numbers();
  json keys{{"name", agent.name},
            {"observation", space_to_json(has_leaves ? agent.observation : agent.observation.plain())},
            {"action", space_to_json(plain_action ? agent.action.plain() : agent.action)},
            {"masked", agent.masked},
            {"network", rule.network},
            {"squashed", rule.squashed}};
  if (has_leaves) keys["images"] = agent.observation.images();
  if (!rule.atoms.empty()) keys.update({{"atoms", rule.atoms}, {"dueling", rule.dueling}});
  for (const auto& [low, high] : agent.observation.pixel_ranges()) {
    keys["images"] = agent.observation.images();
    keys["pixel_ranges"].push_back({low, high});
  }
  if (agent.action.action_scale() > 0) keys["action_scale"] = agent.action.action_scale();
  const bool is_format3 =
      keys.contains("pixel_ranges") || keys.contains("action_scale") || tensors.find("filter/epsilon");
  keys["networks"] = networks_to_json(networks);
  const std::string description = json_text(keys);
  Metadata metadata{{"format", is_format3 ? "3" : "2"},
                    {"troupe", std::string(version())},
                    {"policy", description},
                    {"xxh128", checksum_of(tensors, description)}};
  metadata.insert(notes.begin(), notes.end());
  replace_file(path, [&](File& file) {
    write_safetensors(tensors, [&](std::span<const std::byte> bytes) { file.write(bytes); }, metadata);
  });
}

}  // namespace troupe
