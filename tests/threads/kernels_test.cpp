// Pools here cut even the least work, so that small shapes are divided as large ones are.

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <troupe/layers.hpp>

#include "core/backends/executor.hpp"
#include "core/learner/update_path.hpp"
#include "core/replay/replay_shard.hpp"
#include "core/rollout/sampler_team.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe::test {
namespace {

using Floats = std::vector<float>;
using Settings = std::vector<std::string>;

std::shared_ptr<ThreadPool> eager_pool(size_t threads) {
  return std::make_shared<ThreadPool>(threads, 1000);
}

/// The weights after two updates.
Floats trained(const RunSpec& spec, size_t threads) {
  UpdatePath path(spec, {}, 0, UpdatePath::Site::learner, "", eager_pool(threads));
  SamplerTeam team(spec, {},
                   threads % 2 == 1 ? WorkerThreads{.samplers = std::min<size_t>(threads, 3)}
                                    : WorkerThreads{.acting = threads});
  ReplayShard shard(spec, 0);
  while (!path.at_limit()) {
    const Weights weights = path.publish();
    team.begin({.version = weights.version}, weights);
    while (!team.advance(1)) {
    }
    shard.offer(team.finish());
    shard.admit();
    while (const std::optional<Draw> draw = shard.draw()) {
      for (path.begin(*draw); path.pending(); path.apply()) path.gradients();
      shard.learned(path.finish());
    }
  }
  const Weights whole = path.whole_weights();
  const auto weights = whole.policies[0].view<float>("parameters");
  return {weights.begin(), weights.end()};
}

TEST_CASE("sampling and updates give the same bits on any number of threads") {
  const std::string pendulum = "env.id = 'Pendulum-v1'\n", cartpole = "env.id = 'CartPole-v1'\n";
  const std::string replay = "algorithm.warmup_steps = 50\nalgorithm.batch_size = 70\n";
  const std::vector<std::string> configs{
      pendulum + "algorithm = { name = 'ppo', fragment_steps = 40, minibatch_size = 100 }",
      // Many tiles, of a small model and of one whose leaves have two.
      pendulum +
          "algorithm = { name = 'ppo', fragment_steps = 600, minibatch_size = 3000 }\nmodel.hidden = [20]",
      cartpole + "algorithm = { name = 'a2c', fragment_steps = 250 }\nmodel.hidden = [130, 130]",
      "env.id = 'Catch-v0'\nalgorithm = { name = 'ppo', fragment_steps = 16, minibatch_size = 80 }",
      cartpole + "algorithm = { name = 'ppo', fragment_steps = 60 }\nmodel = { lstm = 20, hidden = [20] }",
      cartpole + replay + "algorithm.name = 'dqn'\nmodel = { gru = 20, hidden = [20] }",
      cartpole + replay + "algorithm.name = 'rainbow'\nmodel.hidden = [40]",
      pendulum + replay + "algorithm.name = 'tqc'\nmodel = { hidden = [70, 40], layer_norm = true }",
      pendulum + replay + "algorithm.name = 'td3'\nalgorithm.weight_decay = 0.1\nmodel.hidden = [70, 70]",
      // Products that are cut by columns.
      pendulum +
          "algorithm = { name = 'sac', warmup_steps = 20, batch_size = 36 }\nmodel.hidden = [520, 520]",
  };
  for (const std::string& config : configs) {
    CAPTURE(config);
    const auto spec = RunSpec::parse(config, {"workers.envs=5", "stop.updates=2"});
    const Floats alone = trained(*spec, 1);
    for (const size_t threads : {2, 3, 16}) CHECK((trained(*spec, threads) == alone));
  }
}

Floats gradient_of(const NetworkSpec& trunk, size_t rows, size_t threads) {
  using Buffer = ParameterStore::Buffer;
  ModelSpec model;
  model.add(trunk);
  AgentSpec agent;
  agent.observation = Space::box(Floats(trunk.inputs(), -9), Floats(trunk.inputs(), 9));
  graph::Record record(graph::Record::Phase::loss);
  Graph g(record, model, agent);
  g.minimise(mean(square(g.features(g.observation()) - 1)));
  const Encoder encoder(agent.observation);
  const auto executor = graph::make_executor({.model = model, .results = 1, .pool = eager_pool(threads)});
  const auto program = executor->compile(record, encoder);
  Rng rng(1);
  executor->write(Buffer::weights, model.initial_parameters(rng.split()));
  Floats observations(rows * trunk.inputs());
  for (float& x : observations) x = rng.normal();
  program->bind(0, {observations.data(), DType::f32, rows});
  program->run({.rows = rows, .weight = 1, .noise_key = 1});
  Floats gradient(model.size());
  executor->read(Buffer::gradient, gradient);
  return gradient;
}

TEST_CASE("so do attention, embeddings, pooling, dropout and batch norm") {
  NetworkSpec entities(TrunkSpec::name, 240);
  entities.add("entities", [](const Scope& s, const Value& flat) {
    const Value x = reshape(flat, {20, 12});
    const Value kinds = embedding(s / "kinds", clamp(floor(slice(flat, 0, 20) + 3), 0, 6), 7, 12);
    return average(dropout(s, attention(s / "attention", layer_norm(s / "norm", x + kinds), 3), 0.1), 0);
  });
  NetworkSpec images = NetworkSpec::on_image(TrunkSpec::name, {3, 12, 12});
  images.convolution(20, {3, 1, 1}).add("block", [](const Scope& s, const Value& x) {
    const Value pooled = max_pool(relu(batch_norm(s / "norm", x)), {3, 2, 1});
    return pooled + convolution(s / "inner", pooled, 20, {3, 1, 1});
  });
  for (const NetworkSpec& trunk : {entities, images.linear(9)}) {
    const Floats alone = gradient_of(trunk, 150, 1);
    CHECK(kernels::dot(alone, alone) > 0);
    for (const size_t threads : {2, 3, 16, 64}) CHECK((gradient_of(trunk, 150, threads) == alone));
  }
}

}  // namespace
}  // namespace troupe::test
