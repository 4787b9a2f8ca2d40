#include "core/export/acting_json.hpp"

#include <nlohmann/json.hpp>

#include "core/data/trajectory.hpp"
#include "core/graph/record_json.hpp"
#include "core/model/encoder.hpp"
#include "core/model/network_json.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using graph::Node;
using graph::Op;
using graph::Record;
using nlohmann::json;

constexpr size_t most_parts = 256;

class ActingReader {
 public:
  ActingReader(const ExportedPolicy& policy, const Encoder& encoder, Record& record)
      : agent_(policy.masked_agent()), encoder_(encoder), record_(record), g_(record, policy.model, agent_) {}

  void read(const json& described, bool is_action) {
    const std::vector<Value> values =
        graph::add_nodes(record_, described.at("nodes"), std::bind_front(&ActingReader::resolve, this));
    const Value result = graph::value_at(values, described.at("outputs").at("result"));
    refuse_pixels(result.id());
    g_.define("result", result);
    if (!is_action) return;
    if (result.width() != agent_.action.size()) fail("its network does not fit its action");
    if (g_.model().trunk().state_size() == 0) return;
    const graph::Id state = graph::value_at(values, described.at("outputs").at(column::next_state)).id();
    if (record_[state].op != Op::next_state) fail("its next state is none of a network's");
    record_.outputs.push_back({column::next_state, state});
  }

 private:
  void refuse_pixels(graph::Id id) const {
    if (record_[id].op == Op::pixels) fail("only a network can take pixels, as its first input");
  }

  std::optional<Value> resolve(const Node& node, const std::string& name) {
    for (size_t i = node.op == Op::network ? 1 : 0; i < node.inputs.size(); ++i)
      refuse_pixels(node.inputs[i]);
    const size_t width = node.shape.size() == 1 ? node.shape[0] : 0, state = g_.model().trunk().state_size();
    if (node.op == Op::parameter) return g_.parameter(name);
    if (node.op == Op::noise && width <= 1 << 16)
      return name == "normal" ? g_.normal(width) : g_.uniform(width);
    if (node.op == Op::column && name == column::mask && agent_.masked) return g_.mask();
    if (node.op == Op::state) return record_.input({column::state, state, Op::state});
    if (node.op == Op::observation && (width == encoder_.width() || width == encoder_.vector_width()))
      return record_.input({column::observation, width, Op::observation});
    if (node.op == Op::pixels) return pixels(name);
    if (node.op == Op::network) {
      std::vector<Value> inputs;
      inputs.reserve(node.inputs.size());
      for (const graph::Id input : node.inputs) inputs.emplace_back(record_, input);
      return g_.network(name, inputs);
    }
    const bool is_state = node.op == Op::next_state && width == state && node.inputs.size() == 1 &&
                          record_[node.inputs[0]].op == Op::network &&
                          g_.model().networks()[record_[node.inputs[0]].index].state_size() > 0;
    if (node.op == Op::constant || is_state || (node.op >= Op::exp && node.op <= Op::stop_gradient))
      return std::nullopt;
    fail("a policy cannot have this {}", graph::traits_of(node.op).name);
  }

  Value pixels(const std::string& name) {
    if (agent_.observation.kind() == Space::Kind::image)
      return record_.input({column::observation, encoder_.width(), Op::pixels});
    const std::vector<ImageLeaf>& images = encoder_.layout().images();
    for (size_t i = 0; i < images.size(); ++i) {
      if (name == std::to_string(i))
        return record_.input({column::observation, images[i].size(), Op::pixels, i});
    }
    fail("its observation has no image {}", in_quotes(name.substr(0, 40)));
  }

  AgentSpec agent_;
  const Encoder& encoder_;
  Record& record_;
  Graph g_;
};

}  // namespace

void write_records(const ExportedPolicy& policy, json& description) {
  const ModelSpec& model = policy.model;
  description["networks"] = description["tensors"] = json::array();
  for (const NetworkSpec& network : model.networks()) {
    json& described = description["networks"].emplace_back(network_to_json(network));
    if (network.custom) described["custom"] = network.custom->name;
  }
  for (const TensorSpec& tensor : model.tensors()) {
    const auto holds_it = [&](const NetworkSpec& network) {
      return tensor.offset - network.offset < network.size;
    };
    if (std::ranges::none_of(model.networks(), holds_it))
      description["tensors"].push_back({{"name", tensor.name}, {"shape", tensor.shape}});
  }
  for (const auto& named : policy.records) {
    const Record& record = named.second;
    description["records"][named.first] = graph::record_to_json(record, [&](const Node& node) -> std::string {
      if (node.op == Op::parameter) return model.tensors()[node.index].name;
      if (node.op == Op::network) return model.networks()[node.index].name;
      if (node.op == Op::noise)
        return record.noise[node.index] == Record::Noise::normal ? "normal" : "uniform";
      if (node.op == Op::pixels) return std::to_string(record.inputs[node.index].image);
      return node.op >= Op::column && node.op <= Op::state ? record.inputs[node.index].name : "";
    });
  }
}

void read_records(const json& description, ExportedPolicy& policy) {
  const json &networks = description.at("networks"), &records = description.at("records");
  if (networks.size() > most_parts || records.size() > most_parts ||
      description.at("tensors").size() > most_parts)
    fail("it may have at most {} networks, records and tensors of its own", most_parts);
  for (const json& network : networks) {
    if (network.contains("custom")) refuse_custom_model(network["custom"]);
    policy.model.add(network_from_json(network));
  }
  for (const json& tensor : description.at("tensors"))
    policy.model.add_tensor(tensor.at("name"), graph::shape_from_json(tensor.at("shape")), {});
  const Encoder encoder(policy.agent.observation);
  for (const auto& item : records.items()) {
    Record& record = policy.records.emplace(item.key(), Record(Record::Phase::acting)).first->second;
    ActingReader(policy, encoder, record).read(item.value(), ExportedPolicy::gives_action(item.key()));
  }
  if (!policy.records.contains(ExportedPolicy::greedy)) fail("it has no record of its action");
}

}  // namespace troupe
