// What the learner does for any algorithm on the graph.

#include <troupe/algorithm.hpp>

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// Three tensors whose gradients are 3, 4 and 12.
struct Grouped final : GraphAlgorithm {
  void declare(Options& /*options*/) override {}
  DataPlan plan(const Config& /*config*/) const override { return {}; }
  ModelSpec model(const Config& /*config*/, const AgentSpec& /*agent*/) const override { return {}; }
  Value act(Graph& g, bool /*explore*/) const override { return g.constant(0); }
  Training training() const override { return {.groups = groups}; }
  void loss(Graph& g) const override {
    g.minimise(3 * g.parameter("a") + 4 * g.parameter("b") + 12 * g.parameter("c"));
    if (!target.empty()) g.report("target", g.parameter(target, At::target));
  }

  std::vector<ParameterGroup> groups;
  std::string target;
};

struct Trained {
  Trained(const Grouped& algorithm, Backend backend, int64_t updates) {
    PolicySpec spec{.agent = Script::agent(), .backend = backend};
    for (const char* name : {"a", "b", "c"}) spec.model.add_tensor(name, {1}, {});
    const Encoder encoder(spec.agent.observation);
    const auto learner = algorithm.make_learner({spec, encoder, Rng(1)});
    learner->set_parameters(Floats(3));
    Batch data;
    data.add(column::kind, Array::of(std::vector{RowKind::step, RowKind::cut}));
    for (int64_t i = 1; i <= updates; ++i) {
      learner->prepare(data, metrics = {});
      learner->gradients(0, {i, i});
      learner->apply({i, i}, metrics);
    }
    state = learner->state();
    state.add("weights", learner->parameters(3));
  }

  Batch state;
  Metrics metrics;
};

OptimiserOptions at_rate(double rate, double max_norm = infinity) {
  return {Schedule(rate), max_norm, 1e-12};
}

TEST_CASE("each parameter group has its own rate, clipping, period and target") {
  Grouped algorithm;
  algorithm.groups = {
      {.optimiser = at_rate(1, 6)},
      {.name = "slow", .parts = {"b"}, .optimiser = at_rate(0.1), .period = 3, .targets = {{2, 0.5}}}};
  for (const Backend backend : {Backend::fused, Backend::torch}) {
    const Trained first(algorithm, backend, 1);
    CHECK(first.metrics["gradient_norm"] == doctest::Approx(13));
    const auto clipped = static_cast<float>(0.1 * 6 / std::hypot(3, 12));
    CHECK_NEAR(values(first.state, "first_moment"), {3 * clipped, 0.4F, 12 * clipped});

    // With a steady gradient, each of Adam's steps is as long as the rate.
    const Trained later(algorithm, backend, 5);
    CHECK(distance(values(later.state, "weights"), Floats{-5, -0.2F, -5}) < 1e-4);
    CHECK(distance(values(later.state, "targets"), Floats{0, -0.125F, 0}) < 1e-4);
    CHECK(later.metrics["learning_rate/slow"] == 0.1);
  }
}

TEST_CASE("a tensor in no group stays as it is") {
  Grouped algorithm;
  algorithm.groups = {{.parts = {"a", "c"}, .optimiser = at_rate(1)}};
  for (const Backend backend : {Backend::fused, Backend::torch})
    CHECK_NEAR(values(Trained(algorithm, backend, 1).state, "weights"), {-1, 0, -1});
}

TEST_CASE("groups that do not suit the model or the loss are refused") {
  const auto refusal = [](const std::vector<ParameterGroup>& groups, const std::string& target = "") {
    Grouped algorithm;
    algorithm.groups = groups;
    algorithm.target = target;
    return error_of([&] { Trained(algorithm, Backend::fused, 0); });
  };
  CHECK_HAS(refusal({}), "needs a parameter group");
  CHECK_HAS(refusal({{.parts = {"a"}}, {.parts = {"b", "a"}}}), "\"a\" is in two parameter groups");
  CHECK_HAS(refusal({{.parts = {"d"}}}), "no tensor \"d\"");
  CHECK_HAS(refusal({{.period = 0}}), "must be 1 or more");
  CHECK_HAS(refusal({{.parts = {"a"}, .targets = TargetOptions()}, {}}, "b"), "no parameter group keeps one");
}

TEST_CASE("an update on the kernels allocates nothing") {
  const Settings replay{"algorithm.warmup_steps=0", "algorithm.updates_per_step=1"};
  for (const Settings& settings :
       {Settings{"env.id=Catch-v0", "algorithm.name=ppo", "algorithm.minibatch_size=4096",
                 "model.layer_norm=true"},
        Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "algorithm.minibatch_size=4096", "model.lstm=8"},
        replay + Settings{"env.id=CartPole-v1", "algorithm.name=dqn", "replay.selector=prioritized"},
        replay + Settings{"env.id=Pendulum-v1", "algorithm.name=sac"}}) {
    CAPTURE(settings);
    Loop loop(make_spec(settings));
    const PolicySpec& spec = loop.spec->policies[0];
    const Encoder encoder(spec.agent.observation);
    const auto learner = loop.spec->algorithm().make_learner({spec, encoder, Rng(1)});
    loop.gather();
    Metrics metrics;
    REQUIRE(learner->prepare(loop.shard.draw().value().data[0], metrics) > 0);
    size_t before = 0;
    for (int update = 0; update < 2; ++update) {
      before = allocations();
      learner->gradients(0, {});
      learner->apply({}, metrics);
    }
    const size_t allocated = allocations() - before;
    CHECK(allocated == 0);
  }
}

}  // namespace
}  // namespace troupe::test
