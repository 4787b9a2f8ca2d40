#include "core/spec/encoder_probe.hpp"

#include <cmath>

#include <troupe/env.hpp>

#include "core/backends/executor.hpp"

namespace troupe {
namespace {

using graph::Record;
using Numbers = std::span<const float>;

/// Rounding can put a ReLU or a maximum on its other side, which changes a gradient more than a feature.
constexpr double feature_tolerance = 2e-3, gradient_tolerance = 5e-2;

/// Where PyTorch gives no finite number, there is nothing to agree with.
double distance(Numbers expected, Numbers found = {}) {
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(expected[i])) squares += std::pow(expected[i] - (found.empty() ? 0.0 : found[i]), 2);
  }
  return std::sqrt(squares);
}

void check_features(Numbers expected, Numbers found, const char* mode) {
  if (distance(expected, found) <= feature_tolerance * distance(expected) + 1e-5) return;
  fail(
      "in {} its features differ from the module's own by {:.2g} in {:.2g}; forward must not compute with "
      "the "
      "number of rows, or with anything else that torch.export does not see",
      mode, distance(expected, found), distance(expected));
}

void check_gradients(const ModelSpec& model, Numbers expected, Numbers found) {
  const double rounding = 1e-4 * distance(expected) + 1e-6;
  for (const TensorSpec& tensor : model.tensors()) {
    const Numbers own = expected.first(tensor.size);
    expected = expected.subspan(tensor.size);
    if (distance(own, found.subspan(tensor.offset, tensor.size)) <=
        gradient_tolerance * distance(own) + rounding)
      continue;
    fail("{} would get another {} than in PyTorch; hooks and assignments through .data are not imported",
         tensor.name, tensor.is_buffer ? "value" : "gradient");
  }
}

}  // namespace

void check_against(const TorchEncoder& encoder, const EncoderProbe& probe) {
  const size_t inputs = probe.inputs.size() / probe.rows;
  ModelSpec model;
  NetworkSpec network(TrunkSpec::name, inputs);
  TorchEncoder::add_to(std::make_shared<TorchEncoder>(encoder), network, model);
  model.add(std::move(network));
  const AgentSpec agent{"", Space::box(std::vector(inputs, -INFINITY), std::vector(inputs, INFINITY)),
                        Space::discrete(2)};
  const Encoder unchanged(agent.observation);
  const auto executor = graph::make_executor(
      {.model = model, .backend = model.needs_libtorch() ? Backend::torch : Backend::fused, .results = 1});
  executor->write(ParameterStore::Buffer::weights, model.initial_parameters(Rng(0)));

  const auto features_in = [&](Record::Phase phase) {
    Record record(phase);
    Graph g(record, model, agent);
    const Value features = g.features(g.observation());
    record.outputs.push_back({"features", features.id()});
    if (phase == Record::Phase::loss) g.minimise(sum(features * g.column("weights", features.width())));
    const auto program = executor->compile(record, unchanged);
    for (size_t i = 0; i < program->inputs.size(); ++i)
      program->bind(i, {(i == 0 ? probe.inputs : probe.weights).data(), DType::f32, probe.rows});
    program->run({.rows = probe.rows, .weight = 1, .noise = program->noise.draw(probe.rows, [](size_t row) {
                    return Rng(row);
                  })});
    std::vector<float> found(probe.weights.size());
    program->read(std::array{found.data()});
    return found;
  };
  check_features(probe.in_acting, features_in(Record::Phase::acting), "evaluation");
  check_features(probe.in_training, features_in(Record::Phase::loss), "training");
  std::vector<float> gradient(executor->size(ParameterStore::Buffer::gradient));
  executor->read(ParameterStore::Buffer::gradient, gradient);
  check_gradients(model, probe.gradients, gradient);
}

}  // namespace troupe
