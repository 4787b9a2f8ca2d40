#include "core/export/onnx.hpp"

#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/data/observation_keys.hpp"
#include "core/envs/spec_json.hpp"
#include "core/export/onnx_nodes.hpp"
#include "core/model/encoder.hpp"
#include "core/support/json.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using graph::Op;
using Name = OnnxGraph::Value;

/// Where each leaf of an observation lies in a row of the input.
void list_parts(const Space& space, const std::string& name, size_t start, nlohmann::ordered_json& parts) {
  if (space.parts().empty()) parts.push_back({{"name", name}, {"start", start}, {"size", space.size()}});
  for (const auto& [key, part] : space.parts()) {
    list_parts(part, name.empty() ? key : fmt::format("{}.{}", name, key), start, parts);
    start += part.size();
  }
}

/// One leaf of an observation, with all its frames.
struct KeyInput {
  std::string name;
  Shape shape;
  std::vector<size_t> places = {};  ///< In a flat observation.
};

void add_key_inputs(const Space& space, const std::string& name, Shape frames, size_t start,
                    std::vector<KeyInput>& inputs) {
  if (space.is_stack()) frames.push_back(space.parts().size());
  for (const auto& [key, part] : space.parts()) {
    add_key_inputs(part, space.is_stack() ? name : fmt::format("{}.{}", name, key), frames, start, inputs);
    start += part.size();
  }
  if (!space.parts().empty()) return;
  auto own = std::ranges::find(inputs, name, &KeyInput::name);
  if (own == inputs.end()) {
    std::ranges::copy(space.shape().empty() ? Shape{space.size()} : space.shape(),
                      std::back_inserter(frames));
    own = inputs.insert(own, {name, frames});
  }
  for (size_t i = 0; i < space.size(); ++i) own->places.push_back(start + i);
}

/// Inputs called `obs.KEY`, as one flat observation.
Name joined_inputs(OnnxGraph& graph, const Space& observation) {
  if (keys_of(observation).empty())
    fail<UsageError>("the policy observes {}, which has no keys to make inputs of", observation.describe());
  std::vector<KeyInput> inputs;
  add_key_inputs(observation, "obs", {}, 0, inputs);
  std::vector<Name> parts;
  std::vector<int64_t> sources(observation.size());
  int64_t next = 0;
  for (const auto& [name, shape, places] : inputs) {
    if (places.size() != byte_count(DType::u8, shape))
      fail<UsageError>("two of the observation's keys would both be the input {}", in_quotes(name));
    parts.push_back(graph.op("Flatten", {graph.input(name, OnnxGraph::f32, shape)}));
    for (const size_t place : places) sources[place] = next++;
  }
  Name joined = graph.op("Concat", parts, {{"axis", {1}}});
  if (std::ranges::is_sorted(sources)) return joined;
  return graph.op("Gather", {joined, graph.constant(Array::of(sources))}, {{"axis", {1}}});
}

class Builder {
 public:
  Builder(const ExportedPolicy& policy, bool by_keys)
      : policy_(policy),
        encoder_(policy.agent.observation),
        is_image_(encoder_.space().kind() == Space::Kind::image),
        observation_(by_keys     ? joined_inputs(graph_, encoder_.space())
                     : is_image_ ? graph_.input("obs", OnnxGraph::u8, encoder_.space().image_shape())
                                 : graph_.input("obs", OnnxGraph::f32, {encoder_.space().size()})),
        nodes_(graph_, graph_.op("Shape", {observation_}, {{"end", {1}}})) {
    if (const size_t size = policy.model.trunk().state_size(); size > 0)
      graph_.input("state", OnnxGraph::f32, {size});
    if (policy.agent.masked) graph_.input("mask", OnnxGraph::boolean, {policy.agent.action.total_choices()});
  }

  void add_output(const std::string& name) {
    const auto found = policy_.records.find(name);
    if (found == policy_.records.end()) {
      std::vector<std::string> names;
      names.reserve(policy_.records.size());
      for (const auto& [own, record] : policy_.records) names.push_back(own);
      fail<UsageError>("this policy has no output {}; it has {}", in_quotes(name), quoted_list(names));
    }
    const graph::Record& record = found->second;
    const std::vector<Name> outputs =
        nodes_.write(record, [&](const graph::Node& node, const std::vector<Name>& inputs) {
          return outside(record, node, inputs);
        });
    const size_t width = record[record.outputs[0].id].width;
    if (ExportedPolicy::gives_action(name)) {
      add_action(name, outputs[0]);
    } else if (name == "value" && width == 1) {
      graph_.output(name, graph_.op("Squeeze", {outputs[0], nodes_.list({1})}), OnnxGraph::f32, {});
    } else {
      graph_.output(name, outputs[0], OnnxGraph::f32, {width});
    }
    if (name == ExportedPolicy::greedy && outputs.size() > 1)
      graph_.output("next_state", outputs[1], OnnxGraph::f32, {policy_.model.trunk().state_size()});
  }

  std::string file() const {
    Metadata notes = policy_.notes;
    auto parts = nlohmann::ordered_json::array();
    list_parts(encoder_.space(), "", 0, parts);
    notes.insert({{"policy", policy_.agent.name},
                  {"obs_parts", json_text(parts)},
                  {"observation", json_text(space_to_json(encoder_.space()))},
                  {"action", json_text(space_to_json(policy_.agent.action))}});
    return graph_.model(notes);
  }

 private:
  template <class T>
  Name constant(const std::vector<T>& values) {
    return graph_.constant(Array::of(values));
  }

  /// What the records share is written once.
  template <class Make>
  Name once(const std::string& key, const Make& make) {
    if (!written_.contains(key)) written_.emplace(key, make());
    return written_.at(key);
  }

  Name tensor(const std::string& name) {
    return once("tensor " + name, [&] { return graph_.constant(policy_.tensors[name]); });
  }

  Name pick(const Name& x, const std::vector<int64_t>& places) {
    return graph_.op("Gather", {x, constant(places)}, {{"axis", {1}}});
  }
  Name join(const std::vector<Name>& parts) {
    return parts.size() == 1 ? parts[0] : graph_.op("Concat", parts, {{"axis", {1}}});
  }

  Name outside(const graph::Record& record, const graph::Node& node, const std::vector<Name>& inputs) {
    if (node.op == Op::network) return call(policy_.model.networks()[node.index], inputs);
    if (node.op == Op::parameter)
      return graph_.op("Reshape", {tensor(policy_.model.tensors()[node.index].name), nodes_.list({-1})});
    if (node.op == Op::state) return "state";
    if (node.op == Op::pixels) return pixels(record.inputs[node.index].image);
    if (node.op == Op::observation)
      return once(fmt::format("observation {}", node.width), [&] { return observed(node.width); });
    if (node.op == Op::column)
      return policy_.agent.masked ? nodes_.cast("mask", OnnxGraph::f32)
                                  : nodes_.spread(nodes_.scalar(1), node.shape);
    const Name like = nodes_.spread(nodes_.scalar(0), node.shape);
    if (record.noise[node.index] == graph::Record::Noise::normal)
      return graph_.op("RandomNormalLike", {like});
    return graph_.op("RandomUniformLike", {like},
                     {{.name = "low", .real = 0x1p-24F}, {.name = "high", .real = 1 - 0x1p-24F}});
  }

  Name call(const NetworkSpec& network, const std::vector<Name>& inputs) {
    if (network.custom) refuse_custom_model(network.custom->name);
    return once(fmt::format("call {} {}", network.name, fmt::join(inputs, " ")), [&] {
      return nodes_.write(
          network.record(), [&](const graph::Node& node, const std::vector<Name>& /*inputs*/) {
            return node.op == Op::argument ? inputs[node.index] : tensor(network.tensors[node.index].name);
          })[0];
    });
  }

  /// One of the observation's images, flat and channel by channel.
  Name pixels(size_t index) {
    return once(fmt::format("pixels {}", index), [&] {
      if (is_image_) {
        const Name flat = graph_.op("Flatten", {nodes_.cast(observation_, OnnxGraph::f32)});
        return graph_.op("Mul", {flat, nodes_.scalar(encoder_.layout().pixel_scale())});
      }
      const ImageLeaf& image = encoder_.layout().images()[index];
      Name numbers = pick(observation_, image.flat_places());
      if (image.shift != 0) numbers = graph_.op("Sub", {numbers, nodes_.scalar(image.shift)});
      return graph_.op("Mul", {numbers, nodes_.scalar(image.scale)});
    });
  }

  /// As `Encoder::encode` gives it.
  Name observed(size_t width) {
    if (is_image_) return pixels(0);
    std::vector<Name> parts;
    if (encoder_.vector_width() > 0) parts.push_back(encode(encoder_.space()));
    for (size_t i = 0; width > encoder_.vector_width() && i < encoder_.layout().images().size(); ++i)
      parts.push_back(pixels(i));
    return join(parts);
  }

  /// Each of the model's inputs picks its number, and is then that standardised, its index, or whether it is
  /// one choice.
  Name encode(const Space& space) {
    const Name& flat = observation_;
    const Batch filter = policy_.tensors.section("filter");
    if (!filter.empty()) encoder_.set_filter(Moments(filter));
    std::vector<int64_t> sources;
    std::vector<float> shifts, scales, choices;
    std::vector<uint8_t> one_hot, is_index;
    size_t number = 0;
    for (const ObservationLayout::Run& run : encoder_.layout().vector()) {
      for (size_t i = run.first; i < run.first + run.count; ++i, ++number) {
        for (size_t j = 0; j < encoder_.inputs_of(number); ++j) {
          sources.push_back(static_cast<int64_t>(i));
          shifts.push_back(encoder_.shift()[number]);
          scales.push_back(encoder_.scale()[number]);
          choices.push_back(space.starts()[i] + static_cast<float>(j));
          one_hot.push_back(space.choices()[i] > 0 ? 1 : 0);
          is_index.push_back(encoder_.stays_index(number) ? 1 : 0);
        }
      }
    }
    const Name given = space.total_choices() > 0 || number < space.size() ? pick(flat, sources) : flat;
    Name x = given;
    if (!filter.empty()) {
      x = graph_.op("Mul", {graph_.op("Sub", {x, constant(shifts)}), constant(scales)});
      x = graph_.op("Clip", {x, nodes_.scalar(-Encoder::clip), nodes_.scalar(Encoder::clip)});
    }
    if (space.total_choices() == 0) return x;
    x = graph_.op("Where", {constant(one_hot),
                            nodes_.cast(graph_.op("Equal", {given, constant(choices)}), OnnxGraph::f32), x});
    if (std::ranges::count(is_index, 1) == 0) return x;
    return graph_.op("Where", {constant(is_index), graph_.op("Sub", {given, constant(choices)}), x});
  }

  /// In the environment's units. A mixed action is all floats.
  void add_action(const std::string& name, const Name& chosen) {
    const Space& action = policy_.agent.action;
    std::vector<Name> parts;
    for (size_t i = 0; i < action.size();) {
      const size_t first = i++;
      const bool is_choice = action.choices()[first] > 0;
      while (i < action.size() && (action.choices()[i] > 0) == is_choice &&
             action.whole(i) == action.whole(first))
        ++i;
      const Name own = nodes_.slice(chosen, first, i - first);
      parts.push_back(
          is_choice
              ? graph_.op("Add", {own, graph_.constant(Array::of(action.starts().subspan(first, i - first)))})
              : scale(own, action, first, i - first));
    }
    if (action.continuous_size() > 0)
      return graph_.output(name, join(parts), OnnxGraph::f32, {action.size()});
    const Name whole = nodes_.cast(join(parts), OnnxGraph::i64);
    if (action.kind() != Space::Kind::discrete)
      return graph_.output(name, whole, OnnxGraph::i64, {action.size()});
    graph_.output(name, graph_.op("Squeeze", {whole, nodes_.list({1})}), OnnxGraph::i64, {});
  }

  Name scale(Name x, const Space& action, size_t first, size_t count) {
    std::vector<float> centres(count), reaches(count);
    for (size_t i = 0; i < count; ++i)
      centres[i] = action.centre(first + i), reaches[i] = action.reach(first + i);
    x = graph_.op("Add", {graph_.op("Mul", {x, constant(reaches)}), constant(centres)});
    x = graph_.op("Max", {x, graph_.constant(Array::of(action.low().subspan(first, count)))});
    x = graph_.op("Min", {x, graph_.constant(Array::of(action.high().subspan(first, count)))});
    return action.whole(first) ? graph_.op("Round", {x}) : x;
  }

  const ExportedPolicy& policy_;
  Encoder encoder_;
  bool is_image_;
  OnnxGraph graph_;
  Name observation_;
  OnnxNodes nodes_;
  std::map<std::string, Name> written_;
};

}  // namespace

std::string to_onnx(const ExportedPolicy& policy, const OnnxOptions& options) {
  Builder builder(policy, options.input_for_each_key);
  std::set<std::string> added{ExportedPolicy::greedy};
  builder.add_output(ExportedPolicy::greedy);
  for (const std::string& name : options.outputs) {
    if (added.insert(name).second) builder.add_output(name);
  }
  return builder.file();
}

}  // namespace troupe
