// Workers and environments change how a round's work is divided, and not what is done.

#include <numeric>

#include "core/run/inheritance.hpp"
#include "core/run/preflight.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings ppo{"env.id=Pendulum-v1", "algorithm.name=ppo", "stop.env_steps=400000"};

/// Each worker's environments, and the steps that each takes in a round.
std::vector<size_t> division(const Spec& spec) {
  return {spec->config().workers.envs, spec->plan.fragment_steps};
}

std::vector<size_t> division(const Settings& settings) {
  return division(make_spec(settings));
}

std::string warnings_of(const Settings& settings) {
  std::string all;
  check_run(*make_spec(settings), [&](Severity, const std::string& text) { all += text; });
  return all;
}

using Sizes = std::vector<size_t>;

TEST_CASE("a round keeps its size over any number of workers and environments") {
  CHECK(division(ppo) == Sizes{16, 64});
  CHECK(division(ppo + Settings{"workers.count=3"}) == Sizes{6, 57});
  CHECK(division(ppo + Settings{"workers.count=64"}) == Sizes{1, 16});
  CHECK(division(ppo + Settings{"workers.envs=1"}) == Sizes{1, 1024});
  CHECK(division(ppo + Settings{"workers.envs=4096"}) == Sizes{4096, 8});
  CHECK(division(ppo + Settings{"algorithm.name=sac", "workers.envs=256"}) == Sizes{256, 1});
  CHECK(division(ppo + Settings{"workers.count=4", "algorithm.fragment_steps=10"}) == Sizes{4, 10});
  CHECK(division(ppo + Settings{"workers.count=64", "stop.env_steps=1e9"}) == Sizes{16, 128});
  CHECK(division(ppo + Settings{"workers.count=64", "config_version=2"}) == Sizes{16, 64});
}

TEST_CASE("an asynchronous batch keeps its size too") {
  for (const char* workers : {"workers.count=2", "workers.count=16", "workers.count=64"})
    CHECK(make_spec(ppo + Settings{"algorithm.name=impala", workers})->plan.batch_steps == 128);
}

TEST_CASE("a resolved config divides its round anew") {
  const std::string resolved = make_spec(ppo + Settings{"workers.count=64"})->config().to_toml();
  CHECK(division(RunSpec::parse(resolved, {"workers.count=2"})) == Sizes{8, 64});
}

TEST_CASE("16 workers learn the weights that one does") {
  const Settings brief = ppo + Settings{"stop.env_steps=4096"};
  CHECK(train(make_spec(brief)).result.weights_hash ==
        train(make_spec(brief + Settings{"workers.count=16"})).result.weights_hash);
}

TEST_CASE("a worker takes the share of a round that its credit names") {
  Loop loop(make_spec(ppo + Settings{"workers.count=4"}));
  for (const size_t steps : {8, 256, 64}) {
    loop.samplers[0].begin({.fragment_steps = steps}, loop.weights);
    loop.samplers[0].advance(infinity);
    CHECK(loop.samplers[0].finish().env_steps == 4 * steps);
  }
}

TEST_CASE("settings that leave too few rounds are named at the start") {
  CHECK(warnings_of(ppo + Settings{"workers.count=64"}) == "");
  const Settings large{"workers.count=16", "workers.envs=16", "algorithm.fragment_steps=128"};
  CHECK_HAS(warnings_of(ppo + large), "rounds of 32,768 steps, so the run has only 13");
  CHECK(warnings_of(ppo + large + Settings{"stop.env_steps=1e7"}) == "");
  CHECK_HAS(warnings_of(ppo + Settings{"algorithm.name=sac", "stop.env_steps=900"}),
            "ends within its warm-up");
}

TEST_CASE("targets follow a large round's updates, not its start") {
  Loop loop(
      make_spec({"env.id=Pendulum-v1", "algorithm.name=td3", "workers.envs=64", "algorithm.fragment_steps=8",
                 "algorithm.warmup_steps=0", "algorithm.learning_rate=0", "model.hidden=[]"}));
  // Every weight is 0 and every target 1, so a target shows how much of it is left.
  loop.pin({});
  LearnerState state = loop.path.state();
  for (auto& [name, array] : state.optimiser.columns()) {
    if (name == "agent/targets") array = Array::of(Floats(array.rows(), 1));
  }
  loop.restore(state);
  loop.gather();
  int64_t updates = 0;
  while (const auto draw = loop.shard.draw()) {
    for (loop.path.begin(*draw); loop.path.pending();) {
      loop.path.gradients();
      loop.path.apply();
      const double left = loop.path.state().optimiser.view<float>("agent/targets").back();
      REQUIRE(std::abs(std::log(left) / std::log(0.995) - static_cast<double>(++updates)) < 8);
    }
    loop.shard.learned(loop.path.finish());
  }
  CHECK(updates == 512);
}

TEST_CASE("demonstrations carry their share of the weight under prioritised replay") {
  const Case one{noise(3, Space::discrete(2)),
                 {"algorithm.name=dqn", "replay.selector=prioritized", "offline.path=unused", "replay.beta=1",
                  "algorithm.warmup_steps=0", "algorithm.batch_size=64"}};
  Loop loop = start(one, {});
  for (int round = 0; round < 30; ++round) loop.round();
  const Floats weights = values(next_draws(loop).back().data[0], column::weight);
  const float shown = std::accumulate(weights.begin() + 48, weights.end(), 0.0F);
  CHECK(shown / std::accumulate(weights.begin(), weights.end(), 0.0F) == doctest::Approx(0.25));
  CHECK(weights.back() < 0.5);
}

TEST_CASE("V-trace takes only a sequence's first recurrent state from the worker") {
  for (const char* algorithm : {"algorithm.name=impala", "algorithm.name=appo"}) {
    for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
      Loop loop(make_spec(
          noise(3, Space::discrete(2)),
          {algorithm, backend, "model.lstm=4", "algorithm.fragment_steps=64", "algorithm.batch_steps=1"}));
      loop.gather();
      Draw draw = loop.shard.draw().value_or(Draw());
      const LearnerState before = loop.path.state();
      const Floats fresh = gradient_of(loop, draw, "policy.0.weight");

      const auto kind = draw.data[0].view<RowKind>(column::kind);
      Floats states = values(draw.data[0], column::state);
      for (size_t i = 8; i < states.size(); ++i) states[i] += kind[i / 8 - 1] == RowKind::step ? 0.7F : 0;
      Array& column = std::ranges::find(draw.data[0].columns(), column::state, &Column::name)->array;
      column = Array::of(states).part(0, DType::f32, column.shape());
      Loop other(loop.spec);
      other.restore(before);
      CHECK(gradient_of(other, draw, "policy.0.weight") == fresh);
    }
  }
}

TEST_CASE("a C++ environment whose copies share state is refused, and a sound one is not") {
  const auto sign = std::make_shared<float>();
  const Script shared{.play =
                          [sign](const Moment& m) {
                            m.agent().reward = m.time > 0 ? *sign : 0;
                            m.agent().observation[0] = *sign = m.rng.normal();
                          },
                      .time_limit = 9};
  const auto tried = [](const Script& script) {
    inherit(make_default_spec(script, {"algorithm.name=ppo"}), {}, {});
  };
  CHECK_HAS(error_of<UsageError>([&] { tried(shared); }), "share state, such as a static variable");
  CHECK_NOTHROW(tried(noise(3, Space::discrete(2))));
}

}  // namespace
}  // namespace troupe::test
