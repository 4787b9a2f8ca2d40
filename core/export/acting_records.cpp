#include "core/export/acting_records.hpp"

#include <set>

#include "core/algorithm/acting_alone.hpp"
#include "core/export/older_policies.hpp"
#include "core/learner/graph_algorithm.hpp"

namespace troupe {
namespace {

using graph::Id;
using graph::Node;
using graph::Op;
using graph::Record;
using Records = decltype(ExportedPolicy::records);

Records record_all(const Algorithm& algorithm, const ModelSpec& model, const AgentSpec& agent,
                   double reward_unit) {
  Records records;
  const auto add = [&](const std::string& name, const std::function<Value(Graph&, Record&)>& write) {
    Record& record = records.emplace(name, Record(Record::Phase::acting)).first->second;
    Graph g(record, model, agent);
    ExportedPolicy::finish(g, record, write(g, record), ExportedPolicy::gives_action(name));
  };
  const auto* on_graph = dynamic_cast<const GraphAlgorithm*>(&algorithm);
  if (!on_graph) {
    if (model.greedy.network.empty())
      fail<UsageError>("the policy cannot be exported, since its model has no greedy rule");
    add(ExportedPolicy::greedy, [](Graph& g, Record&) { return action_by_rule(g); });
    return records;
  }
  add(ExportedPolicy::greedy, [&](Graph& g, Record&) { return on_graph->act(g, false); });
  add(ExportedPolicy::sampled, [&](Graph& g, Record&) { return on_graph->act(g, true); });

  const auto explained = [&](Graph& g, Record& record, const std::string& name) {
    on_graph->explain(g);
    return Value(record, record.defined.at(name)) * (name == "q" || name == "value" ? reward_unit : 1);
  };
  Record all(Record::Phase::acting);
  Graph listing(all, model, agent);
  on_graph->explain(listing);
  for (const Record::Named& output : all.outputs) {
    if (!records.contains(output.name))
      add(output.name, [&](Graph& g, Record& record) { return explained(g, record, output.name); });
  }
  if (records.contains("q") && !records.contains("value") && agent.action.kind() == Space::Kind::discrete) {
    add("value", [&](Graph& g, Record& record) {
      return highest(where(g.mask().value(), explained(g, record, "q"), -HUGE_VAL));
    });
  }
  return records;
}

/// The networks and tensors that the records use, in their order.
ModelSpec part_used(const ModelSpec& whole, const Records& records) {
  std::set<size_t> networks, tensors;
  for (const auto& [name, record] : records) {
    const std::vector<bool> needed = record.needed();
    for (Id id = 0; id < record.size(); ++id) {
      if (needed[id] && record[id].op == Op::network) networks.insert(record[id].index);
      if (needed[id] && record[id].op == Op::parameter) tensors.insert(record[id].index);
    }
  }
  ModelSpec part;
  part.greedy = whole.greedy;
  const auto add_tensor = [&](const TensorSpec& tensor) {
    if (std::ranges::count(part.tensors(), tensor.name, &TensorSpec::name) == 0)
      part.add_tensor(tensor.name, tensor.shape, {});
  };
  for (const size_t index : networks) {
    NetworkSpec network = whole.networks()[index];
    if (network.custom) {
      const size_t first = std::exchange(network.custom->first_tensor, part.tensors().size());
      for (size_t i = first; i < network.first_tensor; ++i) add_tensor(whole.tensors()[i]);
    }
    part.add(std::move(network));
  }
  for (const size_t index : tensors) add_tensor(whole.tensors()[index]);
  return part;
}

/// The record on the smaller model, with its schedules as they stand, and with noise that has no memory.
Record at_moment(const Record& source, const ModelSpec& whole, const ModelSpec& part, const Clock& clock) {
  Record record(Record::Phase::acting);
  record.noise = source.noise;
  std::ranges::replace(record.noise, Record::Noise::pink, Record::Noise::normal);
  const auto number = [&](double value) { return record.constant({static_cast<float>(value)}); };
  const auto copy = [&](Node node) {
    if (node.op == Op::scheduled) return number(source.schedules[node.index](clock));
    if (node.op >= Op::column && node.op <= Op::state) {
      const Record::Input& input = source.inputs[node.index];
      const auto by_worker = source.by_worker.find(input.name);
      return by_worker == source.by_worker.end() ? record.input(input)
                                                 : record.spread(number(by_worker->second(clock, {})), {1});
    }
    if (node.op == Op::parameter) node.index = part.tensor_index(whole.tensors()[node.index].name);
    if (node.op == Op::network)
      node.index =
          static_cast<size_t>(&part.network(whole.networks()[node.index].name) - part.networks().data());
    node.at = At::current;
    return record.add(std::move(node));
  };
  const std::vector<bool> needed = source.needed();
  std::vector<Id> ids(source.size());
  for (Id id = 0; id < source.size(); ++id) {
    if (!needed[id]) continue;
    Node node = source[id];
    for (Id& input : node.inputs) input = ids[input];
    ids[id] = copy(std::move(node)).id();
  }
  for (const auto& [name, id] : source.outputs) record.outputs.push_back({name, ids[id]});
  return record;
}

}  // namespace

ExportedPolicy export_policy(const Algorithm& algorithm, const PolicySpec& trained, const Batch& whole,
                             const Clock& clock) {
  const ActingAlone alone(trained, whole);
  const PolicySpec& policy = alone.spec;
  const Batch& weights = alone.weights;
  ExportedPolicy exported{policy.agent, {}, {}, {}};
  exported.agent.name = policy.name;
  const Array* unit = weights.find("reward_unit");
  Records records =
      record_all(algorithm, policy.model, exported.masked_agent(), unit ? unit->value<double>() : 1);
  exported.model = part_used(policy.model, records);
  for (const auto& [name, record] : records)
    exported.records.emplace(name, at_moment(record, policy.model, exported.model, clock));
  for (const TensorSpec& tensor : exported.model.tensors()) {
    const size_t offset = policy.model.tensor(tensor.name).offset;
    exported.tensors.add(tensor.name,
                         weights["parameters"].part(offset * sizeof(float), DType::f32, tensor.shape));
  }
  exported.tensors.add_section("filter", weights.section("filter"));
  return exported;
}

}  // namespace troupe
