#include "core/export/policy_file.hpp"

#include <nlohmann/json.hpp>

#include "core/data/observation_keys.hpp"
#include "core/data/safetensors.hpp"
#include "core/envs/spec_json.hpp"
#include "core/export/acting_json.hpp"
#include "core/export/older_policies.hpp"
#include "core/model/encoder.hpp"
#include "core/model/network_json.hpp"
#include "core/support/checksum.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"
#include "core/support/text.hpp"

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
      policy.agent.observation.seeing(description.value("images", std::vector<std::string>()), ranges)
          .one_hot_up_to(description.value("largest_one_hot", SIZE_MAX));
  policy.agent.action = policy.agent.action.narrowed_to(description.value("action_scale", 0.0F));
  if (policy.agent.action.kind() == Space::Kind::image) fail("its network does not fit its action");
  policy.model.greedy = {description.at("network"), description.at("squashed"),
                         description.value("atoms", std::vector<float>()),
                         description.value("dueling", false)};
  metadata["format"] == "3" ? read_records(description, policy)
                            : read_layers(description, is_format1, policy);
  for (const char* key : {"format", "troupe", "policy", "xxh128"}) metadata.erase(key);
  policy.notes = std::move(metadata);
  return policy;
}

std::vector<const NetworkSpec*> networks_that_act(const ExportedPolicy& policy) {
  std::vector<const NetworkSpec*> networks;
  const graph::Record& record = policy.records.at(ExportedPolicy::greedy);
  for (const NetworkSpec& network : policy.model.networks()) {
    const auto calls_it = [&](const graph::Node& node) {
      return node.op == graph::Op::network && &policy.model.networks()[node.index] == &network;
    };
    if (std::ranges::any_of(record.nodes(), calls_it)) networks.push_back(&network);
  }
  return networks;
}

}  // namespace

void refuse_custom_model(const std::string& name) {
  fail<UsageError>(
      "the model {} is C++ code, which an exported file cannot hold; serve the run with a program that "
      "has that code, through a Driver or its act command",
      in_quotes(name));
}

AgentSpec ExportedPolicy::masked_agent() const {
  AgentSpec own = agent;
  own.masked = agent.action.total_choices() > 0;
  return own;
}

void ExportedPolicy::finish(Graph& g, graph::Record& record, const Value& result, bool is_action) {
  record.outputs.clear();
  record.defined.clear();
  g.define("result", result);
  if (is_action) define_next_state(g, record);
}

std::string ExportedPolicy::acting_networks() const {
  json networks = json::array();
  for (const NetworkSpec* network : networks_that_act(*this))
    networks.push_back(network_to_json(network_from_json(network_to_json(*network))));
  return json_text(networks);
}

std::vector<std::string> ExportedPolicy::acting_tensors() const {
  std::vector<std::string> names;
  for (const NetworkSpec* network : networks_that_act(*this)) {
    for (const TensorSpec& tensor : network->tensors) names.push_back(tensor.name);
  }
  for (const graph::Node& node : records.at(greedy).nodes()) {
    if (node.op == graph::Op::parameter) names.push_back(model.tensors()[node.index].name);
  }
  return names;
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
  const GreedyRule& rule = model.greedy;
  const bool has_leaves = !ObservationLayout(agent.observation).images().empty();
  const bool has_history = !agent.observation.is_stack() &&
                           std::ranges::any_of(history_runs(agent.observation),
                                               [](const HistoryRun& run) { return run.frames > 1; });
  const bool plain_action = agent.action.parts().empty() && !agent.action.has_whole_numbers();
  json keys{{"name", agent.name},
            {"observation", space_to_json(has_leaves || has_history || agent.observation.has_sets()
                                              ? agent.observation
                                              : agent.observation.plain())},
            {"action", space_to_json(plain_action ? agent.action.plain() : agent.action)},
            {"masked", agent.masked},
            {"network", rule.network},
            {"squashed", rule.squashed}};
  if (has_leaves) keys["images"] = agent.observation.images();
  if (const size_t largest = agent.observation.largest_one_hot(); largest < SIZE_MAX)
    keys["largest_one_hot"] = largest;
  if (!rule.atoms.empty()) keys.update({{"atoms", rule.atoms}, {"dueling", rule.dueling}});
  for (const auto& [low, high] : agent.observation.pixel_ranges()) {
    keys["images"] = agent.observation.images();
    keys["pixel_ranges"].push_back({low, high});
  }
  if (agent.action.action_scale() > 0) keys["action_scale"] = agent.action.action_scale();
  write_records(*this, keys);
  const std::string description = json_text(keys);
  Metadata metadata{{"format", std::to_string(newest_format)},
                    {"troupe", std::string(version())},
                    {"policy", description},
                    {"xxh128", checksum_of(tensors, description)}};
  metadata.insert(notes.begin(), notes.end());
  replace_file(path, [&](File& file) {
    write_safetensors(tensors, [&](std::span<const std::byte> bytes) { file.write(bytes); }, metadata);
  });
}

}  // namespace troupe
