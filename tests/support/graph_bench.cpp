#include "tests/support/graph_bench.hpp"

#include "core/backends/noise.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe::test {
namespace {

using Buffer = ParameterStore::Buffer;
using graph::Record;

struct Ran {
  Ran(const GraphBench& bench, const Record& record, Backend backend, size_t threads)
      : encoder(bench.agent.observation),
        executor(graph::make_executor({.model = bench.model,
                                       .backend = backend,
                                       .results = record.reports.size() + 1,
                                       .has_targets = true,
                                       .device = backend == Backend::cuda ? "cuda" : "cpu",
                                       .pool = std::make_shared<ThreadPool>(threads, /*least_work=*/1000)})),
        program(executor->compile(record, encoder)) {
    executor->write(Buffer::weights, bench.weights);
    executor->write(Buffer::targets, Floats(bench.weights.rbegin(), bench.weights.rend()));
    for (size_t i = 0; i < record.inputs.size(); ++i)
      program->bind(i, graph::source_in(bench.batch, record.inputs[i], bench.agent.observation));
    graph::Noise noise(record);
    // The first run leaves numbers behind, which must have no effect on the second.
    for (int run = 0; run < 2; ++run) {
      program->run({.rows = bench.rows,
                    .sequences_by_step = bench.sequences_by_step,
                    .weight = 1 / static_cast<float>(bench.rows),
                    .noise = noise.draw(bench.rows, [](size_t row) { return Rng(row); })});
    }
  }

  Floats read(Buffer buffer) const {
    Floats values(executor->size(buffer));
    executor->read(buffer, values);
    return values;
  }

  Encoder encoder;
  std::unique_ptr<graph::Executor> executor;
  std::unique_ptr<graph::Program> program;
};

double length_of(std::span<const float> values) {
  return std::sqrt(kernels::dot(values, values));
}

}  // namespace

size_t shapes_tried(size_t count) {
  return tested_backend == Backend::cuda && !std::getenv("TROUPE_ALL_SHAPES") ? (count + 4) / 5 : count;
}

void GraphBench::add_column(const std::string& name, size_t width) {
  for (float& x : batch.add<float>(name, {rows, width})) x = rng.normal();
}

void GraphBench::draw_weights(float scale) {
  weights = model.initial_parameters(rng.split());
  for (float& x : weights) x += scale * rng.normal();
}

GraphBench::Outcome GraphBench::differentiate(const Write& write, Backend backend, size_t threads) const {
  Record record(Record::Phase::loss);
  Graph g(record, model, agent);
  write(g);
  const Ran ran(*this, record, backend, threads);
  return {ran.read(Buffer::gradient), ran.read(Buffer::results)};
}

Floats GraphBench::evaluate(const std::function<Value(Graph&)>& write, Backend backend) const {
  Record record(Record::Phase::preparing);
  Graph g(record, model, agent);
  const Value value = write(g);
  record.outputs.clear();
  g.define("result", value);
  Floats values(rows * value.width());
  Ran(*this, record, backend, 1).program->read(std::array{values.data()});
  return values;
}

void GraphBench::check_gradient(const std::function<Value(Graph&)>& loss) {
  const Write write = [&](Graph& g) {
    const Value value = loss(g);
    g.minimise(value);
    g.report("loss", value);
  };
  const Outcome autograd = differentiate(write, Backend::torch);
  CHECK(length_of(autograd.gradient) > 0);
  const auto compare = [&] {
    const Outcome own = differentiate(write, tested_backend);
    CHECK(own.results[0] == doctest::Approx(autograd.results[0]).epsilon(1e-4));
    const Worst worst = worst_tensor(model, own.gradient, autograd.gradient);
    CAPTURE(worst.name);
    CHECK(worst.distance < 2e-4);
    CHECK((differentiate(write, tested_backend, 3).gradient == own.gradient));
  };
  if (tested_backend != Backend::fused) return compare();
  on_every_instruction_set(compare);

  const Outcome fused = differentiate(write, Backend::fused);
  CHECK((differentiate(write, Backend::fused, 16).gradient == fused.gradient));
  const Floats centre = weights;
  for (const TensorSpec& tensor : model.tensors()) {
    if (tensor.is_buffer) continue;
    CAPTURE(tensor.name);
    const auto gradient = std::span(fused.gradient).subspan(tensor.offset, tensor.size);
    // Along the gradient, where the change stands out from rounding, and half as far across it.
    Floats direction(tensor.size);
    for (float& x : direction) x = rng.normal();
    kernels::blend(direction, static_cast<float>(0.5 / length_of(direction)), gradient,
                   static_cast<float>(1 / (length_of(gradient) + 1e-12)));
    constexpr float step = 2e-3F;
    const auto loss_at = [&](float distance) {
      weights = centre;
      kernels::blend(std::span(weights).subspan(tensor.offset, tensor.size), 1, direction, distance);
      return double{differentiate(write, Backend::fused).results[0]};
    };
    const double measured = (loss_at(step) - loss_at(-step)) / (2 * step);
    // The loss is rounded, and the step takes a few rows across a kink.
    const double slack = 5e-4 * std::max(1.0F, std::abs(fused.results[0])) + 3e-3 * length_of(fused.gradient);
    CHECK(std::abs(measured - kernels::dot(gradient, direction)) < 0.03 * length_of(gradient) + slack);
  }
  weights = centre;
}

}  // namespace troupe::test
