#include "core/export/onnx.hpp"

#include "core/export/onnx_graph.hpp"
#include "core/model/encoder.hpp"

namespace troupe {
namespace {

using Value = OnnxGraph::Value;

class Builder {
 public:
  explicit Builder(const ExportedPolicy& policy) : policy_(policy) {}

  std::string build() {
    const Space& observation = policy_.agent.observation;
    Value outputs =
        observation.kind() == Space::Kind::image ? scale_pixels(observation) : encode(observation);
    for (const NetworkSpec& network : policy_.networks) {
      for (const LayerSpec& layer : network.layers)
        outputs = activate(apply(layer, outputs), layer.activation);
    }
    const Space& action = policy_.agent.action;
    action.kind() == Space::Kind::box ? scale(outputs, action) : choose(outputs, action);
    return graph_.model({{"policy", policy_.agent.name}});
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

  /// Each of the model's inputs picks its number, and is then that standardised, or whether it is one choice.
  Value encode(const Space& space) {
    Encoder encoder(space);
    const Batch filter = policy_.tensors.section("filter");
    if (!filter.empty()) encoder.set_filter(Moments(filter));
    std::vector<int64_t> sources;
    std::vector<float> shifts, scales, choices;
    std::vector<uint8_t> one_hot;
    for (size_t i = 0; i < space.size(); ++i) {
      for (size_t j = 0; j < std::max<size_t>(space.choices()[i], 1); ++j) {
        sources.push_back(static_cast<int64_t>(i));
        shifts.push_back(encoder.shift()[i]);
        scales.push_back(encoder.scale()[i]);
        choices.push_back(space.starts()[i] + static_cast<float>(j));
        one_hot.push_back(space.choices()[i] > 0 ? 1 : 0);
      }
    }
    Value given = graph_.input("obs", OnnxGraph::f32, {space.size()});
    if (space.total_choices() > 0) given = graph_.op("Gather", {given, constant(sources)}, {{"axis", {1}}});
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
                             scalar(1.0F / 255)});
  }

  Value apply(const LayerSpec& layer, const Value& inputs) {
    using enum LayerSpec::Kind;
    if (layer.kind == custom) {
      fail<UsageError>(
          "the model {} is C++ code, which ONNX cannot hold; --format safetensors has its tensors",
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

  void scale(const Value& outputs, const Space& action) {
    std::vector<float> centres(action.size()), reaches(action.size());
    for (size_t i = 0; i < action.size(); ++i) centres[i] = action.centre(i), reaches[i] = action.reach(i);
    Value x = columns(outputs, 0, action.size());
    if (policy_.rule.squashed) x = graph_.op("Tanh", {x});
    x = graph_.op("Add", {graph_.op("Mul", {x, constant(reaches)}), constant(centres)});
    x = graph_.op("Max", {x, graph_.constant(Array::of(action.low()))});
    finish(graph_.op("Min", {x, graph_.constant(Array::of(action.high()))}), OnnxGraph::f32, {action.size()});
  }

  void choose(const Value& outputs, const Space& action) {
    Value scores = columns(outputs, 0, action.total_choices());
    if (policy_.agent.masked)
      scores = graph_.op("Where", {graph_.input("mask", OnnxGraph::boolean, {action.total_choices()}), scores,
                                   scalar(-INFINITY)});
    const bool single = action.kind() == Space::Kind::discrete;
    std::vector<Value> best;
    best.reserve(action.size());
    for (size_t i = 0, first = 0; i < action.size(); first += action.choices()[i++])
      best.push_back(graph_.op("ArgMax", {columns(scores, first, action.choices()[i])},
                               {{"axis", {1}}, {"keepdims", {single ? 0 : 1}}}));
    const Value indices = single ? best[0] : graph_.op("Concat", best, {{"axis", {1}}});
    finish(graph_.op("Add", {indices,
                             constant(std::vector<int64_t>(action.starts().begin(), action.starts().end()))}),
           OnnxGraph::i64, single ? Shape() : Shape{action.size()});
  }

  void finish(const Value& action, OnnxGraph::Type type, const Shape& row) {
    graph_.output("action", action, type, row);
    if (!next_state_.empty())
      graph_.output("next_state", next_state_, OnnxGraph::f32, {policy_.networks[0].state_size()});
  }

  const ExportedPolicy& policy_;
  OnnxGraph graph_;
  Value next_state_;
  bool is_image_ = false;  ///< Whether the last layer gave one.
};

}  // namespace

std::string to_onnx(const ExportedPolicy& policy) {
  return Builder(policy).build();
}

}  // namespace troupe
