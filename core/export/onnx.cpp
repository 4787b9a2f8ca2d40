#include "core/export/onnx.hpp"

#include <nlohmann/json.hpp>

#include "core/envs/spec_json.hpp"
#include "core/export/onnx_graph.hpp"
#include "core/model/encoder.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

using Value = OnnxGraph::Value;

/// Where each leaf of an observation lies in a row of the input.
void list_parts(const Space& space, const std::string& name, size_t start, nlohmann::ordered_json& parts) {
  if (space.parts().empty()) parts.push_back({{"name", name}, {"start", start}, {"size", space.size()}});
  for (const auto& [key, part] : space.parts()) {
    list_parts(part, name.empty() ? key : fmt::format("{}.{}", name, key), start, parts);
    start += part.size();
  }
}

class Builder {
 public:
  explicit Builder(const ExportedPolicy& policy) : policy_(policy), encoder_(policy.agent.observation) {}

  std::string build() {
    const Space& observation = policy_.agent.observation;
    const bool is_image = observation.kind() == Space::Kind::image;
    Value outputs = is_image ? scale_pixels(observation) : features(observation);
    for (const NetworkSpec& network : std::span(policy_.networks).subspan(encoder_.layout().images().size()))
      outputs = run(network, outputs);
    if (!policy_.rule.atoms.empty()) outputs = expected_values(outputs);
    act(outputs, policy_.agent.action);
    Metadata notes = policy_.notes;
    auto parts = nlohmann::ordered_json::array();
    list_parts(observation, "", 0, parts);
    notes.insert({{"policy", policy_.agent.name},
                  {"obs_parts", json_text(parts)},
                  {"observation", json_text(space_to_json(observation))},
                  {"action", json_text(space_to_json(policy_.agent.action))}});
    return graph_.model(notes);
  }

 private:
  template <class T>
  Value constant(const std::vector<T>& values) {
    return graph_.constant(Array::of(values));
  }

  Value scalar(float value) { return graph_.constant(Array::scalar(value)); }
  Value tensor(const std::string& name) { return graph_.constant(policy_.tensors[name]); }
  Value cast(const Value& x, OnnxGraph::Type type) { return graph_.op("Cast", {x}, {{"to", {type}}}); }

  Value columns(const Value& x, size_t first, size_t count) {
    const auto index = [&](size_t number) { return constant(std::vector{static_cast<int64_t>(number)}); };
    return graph_.op("Slice", {x, index(first), index(first + count), index(1)});
  }

  Value linear(const Value& x, const Value& weight, const Value& bias) {
    return graph_.op("Gemm", {x, weight, bias}, {{"transB", {1}}});
  }
  Value activate(const Value& x, Activation activation) {
    return activation == Activation::none ? x
                                          : graph_.op(activation == Activation::relu ? "Relu" : "Tanh", {x});
  }

  Value run(const NetworkSpec& network, Value x) {
    for (const LayerSpec& layer : network.layers) x = activate(apply(layer, x), layer.activation);
    return x;
  }

  Value pick(const Value& x, const std::vector<int64_t>& places) {
    return graph_.op("Gather", {x, constant(places)}, {{"axis", {1}}});
  }
  Value join(const std::vector<Value>& parts) {
    return parts.size() == 1 ? parts[0] : graph_.op("Concat", parts, {{"axis", {1}}});
  }

  /// What each image's encoder makes of it, and then the other numbers.
  Value features(const Space& space) {
    const Value flat = graph_.input("obs", OnnxGraph::f32, {space.size()});
    std::vector<Value> parts;
    for (const ImageLeaf& image : encoder_.layout().images()) {
      std::vector<int64_t> shape{0};
      shape.insert(shape.end(), image.shape.begin(), image.shape.end());
      Value pixels = pick(flat, image.flat_places());
      if (image.shift != 0) pixels = graph_.op("Sub", {pixels, scalar(image.shift)});
      pixels = graph_.op("Mul", {pixels, scalar(image.scale)});
      const Value outputs =
          run(policy_.networks[parts.size()], graph_.op("Reshape", {pixels, constant(shape)}));
      parts.push_back(graph_.op("Flatten", {outputs}));
    }
    if (encoder_.vector_width() > 0) parts.push_back(encode(space, flat));
    return join(parts);
  }

  /// Each of the model's inputs picks its number, and is then that standardised, or whether it is one choice.
  Value encode(const Space& space, const Value& flat) {
    const Batch filter = policy_.tensors.section("filter");
    if (!filter.empty()) encoder_.set_filter(Moments(filter));
    std::vector<int64_t> sources;
    std::vector<float> shifts, scales, choices;
    std::vector<uint8_t> one_hot;
    size_t number = 0;
    for (const ObservationLayout::Run& run : encoder_.layout().vector()) {
      for (size_t i = run.first; i < run.first + run.count; ++i, ++number) {
        for (size_t j = 0; j < std::max<size_t>(space.choices()[i], 1); ++j) {
          sources.push_back(static_cast<int64_t>(i));
          shifts.push_back(encoder_.shift()[number]);
          scales.push_back(encoder_.scale()[number]);
          choices.push_back(space.starts()[i] + static_cast<float>(j));
          one_hot.push_back(space.choices()[i] > 0 ? 1 : 0);
        }
      }
    }
    const Value given = space.total_choices() > 0 || number < space.size() ? pick(flat, sources) : flat;
    Value x = given;
    if (!filter.empty()) {
      x = graph_.op("Mul", {graph_.op("Sub", {x, constant(shifts)}), constant(scales)});
      x = graph_.op("Clip", {x, scalar(-Encoder::clip), scalar(Encoder::clip)});
    }
    if (space.total_choices() == 0) return x;
    return graph_.op("Where", {constant(one_hot),
                               cast(graph_.op("Equal", {given, constant(choices)}), OnnxGraph::f32), x});
  }

  Value scale_pixels(const Space& image) {
    is_image_ = true;
    return graph_.op("Mul", {cast(graph_.input("obs", OnnxGraph::u8, image.image_shape()), OnnxGraph::f32),
                             scalar(encoder_.layout().pixel_scale())});
  }

  Value apply(const LayerSpec& layer, const Value& inputs) {
    using enum LayerSpec::Kind;
    if (layer.kind == custom) {
      fail<UsageError>(
          "the model {} is C++ code, which ONNX cannot hold; serve the run with a program that has that "
          "code, "
          "through a Driver or its act command",
          in_quotes(layer.name));
    }
    const bool flattens = layer.kind != convolution && std::exchange(is_image_, false);
    const Value x = flattens ? graph_.op("Flatten", {inputs}) : inputs;
    if (layer.kind == lstm) return recur(layer, x);
    const Value weight = tensor(layer.name + ".weight");
    const Value bias = tensor(layer.name + ".bias");
    const auto stride = static_cast<int64_t>(layer.stride);
    if (layer.kind == convolution)
      return graph_.op("Conv", {x, weight, bias}, {{"strides", {stride, stride}, true}});
    // ONNX's default epsilon is ours.
    if (layer.kind == layer_norm) return graph_.op("LayerNormalization", {x, weight, bias});
    return this->linear(x, weight, bias);
  }

  Value recur(const LayerSpec& layer, const Value& x) {
    const size_t units = layer.outputs;
    state_size_ = 2 * units;
    const Value state = graph_.input("state", OnnxGraph::f32, {2 * units});
    const Value gates = linear(columns(state, 0, units), tensor(layer.name + ".recurrent"),
                               linear(x, tensor(layer.name + ".input"), tensor(layer.name + ".bias")));
    const auto gate = [&](const char* squash, size_t place) {
      return graph_.op(squash, {columns(gates, place * units, units)});
    };
    const Value cell = graph_.op("Add", {graph_.op("Mul", {gate("Sigmoid", 1), columns(state, units, units)}),
                                         graph_.op("Mul", {gate("Sigmoid", 0), gate("Tanh", 2)})});
    Value hidden = graph_.op("Mul", {gate("Sigmoid", 3), graph_.op("Tanh", {cell})});
    next_state_ = graph_.op("Concat", {hidden, cell}, {{"axis", {1}}});
    return hidden;
  }

  Value expected_values(const Value& outputs) {
    const std::vector<float>& atoms = policy_.rule.atoms;
    const Value shape = constant(std::vector<int64_t>{0, -1, static_cast<int64_t>(atoms.size())});
    const Value sets = graph_.op("Reshape", {outputs, shape});
    const size_t choices = policy_.agent.action.total_choices();
    Value logits = columns(sets, 0, choices);
    if (policy_.rule.dueling) {
      const Value mean = graph_.op("ReduceMean", {logits}, {{"axes", {1}, true}});
      logits = graph_.op("Add", {graph_.op("Sub", {columns(sets, choices, 1), mean}), logits});
    }
    return graph_.op("MatMul", {graph_.op("Softmax", {logits}), constant(atoms)});
  }

  /// Each number has its outputs in turn. A mixed action is all floats.
  void act(const Value& outputs, const Space& action) {
    const bool single = action.kind() == Space::Kind::discrete;
    const bool floats = action.continuous_size() > 0;
    const Value mask =
        policy_.agent.masked ? graph_.input("mask", OnnxGraph::boolean, {action.total_choices()}) : "";
    std::vector<Value> parts;
    for (size_t i = 0, flags = 0, means = 0; i < action.size();) {
      const size_t first = i++;
      if (const size_t count = action.choices()[first]; count > 0) {
        Value scores = columns(outputs, flags + means, count);
        if (!mask.empty())
          scores = graph_.op("Where", {columns(mask, flags, count), scores, scalar(-INFINITY)});
        const Value best = graph_.op("ArgMax", {scores}, {{"axis", {1}}, {"keepdims", {single ? 0 : 1}}});
        const Value choice =
            graph_.op("Add", {best, constant(std::vector{static_cast<int64_t>(action.starts()[first])})});
        parts.push_back(floats ? cast(choice, OnnxGraph::f32) : choice);
        flags += count;
        continue;
      }
      while (i < action.size() && action.choices()[i] == 0 && action.whole(i) == action.whole(first)) ++i;
      parts.push_back(scale(columns(outputs, flags + means, i - first), action, first, i - first));
      means += i - first;
    }
    finish(join(parts), floats ? OnnxGraph::f32 : OnnxGraph::i64, single ? Shape() : Shape{action.size()});
  }

  Value scale(Value x, const Space& action, size_t first, size_t count) {
    std::vector<float> centres(count), reaches(count);
    for (size_t i = 0; i < count; ++i)
      centres[i] = action.centre(first + i), reaches[i] = action.reach(first + i);
    if (policy_.rule.squashed) x = graph_.op("Tanh", {x});
    x = graph_.op("Add", {graph_.op("Mul", {x, constant(reaches)}), constant(centres)});
    x = graph_.op("Max", {x, graph_.constant(Array::of(action.low().subspan(first, count)))});
    x = graph_.op("Min", {x, graph_.constant(Array::of(action.high().subspan(first, count)))});
    return action.whole(first) ? graph_.op("Round", {x}) : x;
  }

  void finish(const Value& action, OnnxGraph::Type type, const Shape& row) {
    graph_.output("action", action, type, row);
    if (!next_state_.empty()) graph_.output("next_state", next_state_, OnnxGraph::f32, {state_size_});
  }

  const ExportedPolicy& policy_;
  Encoder encoder_;
  OnnxGraph graph_;
  size_t state_size_ = 0;
  Value next_state_;
  bool is_image_ = false;  ///< Whether the last layer gave one.
};

}  // namespace

std::string to_onnx(const ExportedPolicy& policy) {
  return Builder(policy).build();
}

}  // namespace troupe
