#include <cmath>

#include <troupe/layers.hpp>

#include "core/graph/operands.hpp"
#include "core/graph/shapes.hpp"
#include "core/model/registered_layer.hpp"

namespace troupe {
namespace {

constexpr double norm_epsilon = 1e-5;

struct Affine {
  Value weight, bias;
};

Affine affine_for(const Scope& s, const Value& x) {
  const size_t channels = x.shape().back();
  return {s.parameter("weight", {channels}, {.constant = 1}), s.parameter("bias", {channels}, {})};
}

/// What the inputs give each gate, as [gates, units], and the recurrent weight.
std::pair<Value, Value> gates_of(const Scope& s, const Value& x, size_t gates, size_t units) {
  const Value input = s.parameter("input", {gates * units, x.width()}, {.gain = 1});
  const Value recurrent = s.parameter("recurrent", {gates * units, units}, {.gain = 1});
  const Value bias = s.parameter("bias", {gates * units}, {});
  return {reshape(linear(flatten(x), input, bias), {gates, units}), recurrent};
}

}  // namespace

Value linear(const Scope& s, const Value& x, size_t outputs, float gain) {
  const Value weight = s.parameter("weight", {outputs, x.shape().back()}, {.gain = gain});
  return linear(x, weight, s.parameter("bias", {outputs}, {}));
}

Value convolution(const Scope& s, const Value& image, size_t channels, const Window& window) {
  const Value weight =
      s.parameter("weight", {channels, image.shape().back(), window.kernel.height, window.kernel.width},
                  {.gain = hidden_gain});
  return convolution(image, weight, s.parameter("bias", {channels}, {}), window);
}

Value embedding(const Scope& s, const Value& indices, size_t count, size_t width) {
  return embedding(s.parameter("weight", {count, width}, {.deviation = 1}), indices);
}

/// Ba et al. 2016.
Value layer_norm(const Scope& s, const Value& x) {
  const auto [weight, bias] = affine_for(s, x);
  return normalise(x, weight, bias);
}

/// Zhang and Sennrich 2019.
Value rms_norm(const Scope& s, const Value& x) {
  return normalise(x, s.parameter("weight", {x.shape().back()}, {.constant = 1}), 0, false);
}

/// Wu and He 2018.
Value group_norm(const Scope& s, const Value& x, size_t groups) {
  const size_t channels = x.shape().back();
  if (groups == 0 || channels % groups != 0) fail("{} channels do not make {} groups", channels, groups);
  const auto of_group = [&](const Value& each) {
    const Shape grouped{groups, channels / groups};
    const Value by_channel = average(reshape(each, {x.width() / channels, channels}), 0);
    return reshape(broadcast(average(reshape(by_channel, grouped)), grouped), {channels});
  };
  const auto [weight, bias] = affine_for(s, x);
  const Value centred = x - of_group(x);
  return centred * (weight / sqrt(of_group(square(centred)) + norm_epsilon)) + bias;
}

/// Ioffe and Szegedy 2015.
Value batch_norm(const Scope& s, const Value& x, float momentum, float epsilon) {
  const size_t channels = x.shape().back(), places = x.width() / channels;
  const auto [weight, bias] = affine_for(s, x);
  const Value running_mean = s.buffer("running_mean", {channels}, {});
  const Value running_variance = s.buffer("running_var", {channels}, {.constant = 1});
  const Value centre = s.training() ? s.batch_average(x) : running_mean;
  const Value variance = s.training() ? s.batch_average(square(x - centre)) : running_variance;
  if (s.training()) {
    const Value count = s.batch_size() * static_cast<double>(places);
    s.assign(running_mean, running_mean + momentum * (centre - running_mean));
    s.assign(running_variance,
             running_variance + momentum * (variance * count / max(count - 1, 1) - running_variance));
  }
  return (x - centre) * (weight / sqrt(variance + epsilon)) + bias;
}

/// Srivastava et al. 2014.
Value dropout(const Scope& s, const Value& x, double rate) {
  if (!(rate >= 0 && rate < 1)) fail("the rate of dropout is {}, and must be from 0 to below 1", rate);
  return !s.training() || rate == 0 ? x : x * where(s.uniform(x.shape()) < rate, 0, 1 / (1 - rate));
}

Value attend(const Value& queries, const Value& keys, const Value& values,
             const std::optional<Value>& allowed) {
  const Value scores = matmul(queries * (1 / std::sqrt(keys.shape().back())), graph::swap_last_axes(keys));
  return matmul(softmax(allowed ? where(*allowed, scores, -HUGE_VAL) : scores), values);
}

Value attention(const Scope& s, const Value& x, size_t heads, const std::optional<Value>& present) {
  const Shape shape = x.shape();
  if (shape.size() != 2 || heads == 0 || shape[1] % heads != 0)
    fail("attention with {} heads cannot take {}", heads, graph::shape_text(shape));
  const Value weight = s.parameter("in_proj_weight", {3 * shape[1], shape[1]}, {.gain = 1});
  const Value projected = linear(x, weight, s.parameter("in_proj_bias", {3 * shape[1]}, {}));
  const auto by_head = [&](size_t part) {
    return transpose(
        reshape(slice(projected, part * shape[1], shape[1]), {shape[0], heads, shape[1] / heads}), {1, 0, 2});
  };
  const Value queries = by_head(0), keys = by_head(1), values = by_head(2);
  const Value mixed = attend(queries, keys, values, present ? reshape(*present, {shape[0]}) : present);
  return linear(s / "out_proj", reshape(transpose(mixed, {1, 0, 2}), shape), shape[1], 1);
}

/// Hochreiter and Schmidhuber 1997.
Value lstm(const Scope& s, const Value& x, const Value& state) {
  const auto [driven, recurrent] = gates_of(s, x, 4, state.width() / 2);
  return graph::operation({.op = graph::Op::lstm}, {driven, state, recurrent});
}

/// Cho et al. 2014, with the reset gate after the product, as in PyTorch.
Value gru(const Scope& s, const Value& x, const Value& state) {
  const auto [driven, recurrent] = gates_of(s, x, 3, state.width());
  const Value bias = reshape(s.parameter("recurrent_bias", {driven.width()}, {}), driven.shape());
  return graph::operation({.op = graph::Op::gru}, {driven, state, recurrent, bias});
}

Value flatten(const Value& x) {
  return reshape(x.shape().size() == 3 ? transpose(x, {2, 0, 1}) : x, {x.width()});
}

bool register_layer(const std::string& name, const std::string& summary, NetworkSpec::Layer layer) {
  return Registry<RegisteredLayer>::add({name, summary, [layer = std::move(layer)] {
                                           return std::make_unique<RegisteredLayer>(RegisteredLayer{layer});
                                         }});
}

}  // namespace troupe
