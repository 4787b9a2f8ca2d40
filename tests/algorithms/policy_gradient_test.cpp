#include "algorithms/parts/returns.hpp"
#include "core/learner/graph_algorithm.hpp"
#include "core/learner/reward_scaler.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/graph_bench.hpp"

namespace troupe::test {
namespace {

struct Estimates {
  Floats advantages;
  Floats targets;
};

/// What the algorithm makes of one fragment, with the critic pinned so that V is the observation.
Estimates estimate(const Script& script, const Settings& settings) {
  Loop loop(make_spec(script, settings + Settings{"model.hidden=[]", "algorithm.normalize_rewards=false",
                                                  "algorithm.normalize_advantages=false"}));
  loop.pin({{"critic.0.weight", {1}}});
  const Batch trajectory = loop.sample().trajectories[0];
  const PolicySpec& policy = loop.spec->policies[0];
  const GraphBench bench{
      .rng = Rng(1),
      .rows = trajectory.rows(),
      .agent = policy.agent,
      .model = policy.model,
      .weights = values(unpack_weights(*loop.spec, loop.path.state()).policies[0], "parameters"),
      .batch = trajectory};
  const auto prepared = [&](const char* name) {
    const auto write = [&](Graph& g) {
      dynamic_cast<const GraphAlgorithm&>(loop.spec->algorithm()).prepare(g);
      return g.column(name);
    };
    return of_steps(trajectory, bench.evaluate(write, policy.backend));
  };
  return {prepared("advantage"), prepared("return")};
}

const std::vector<Settings> estimators{{"algorithm.name=ppo"},
                                       {"algorithm.name=ppo", "model.backend=torch"},
                                       {"algorithm.name=impala"},
                                       {"algorithm.name=appo", "model.backend=torch"}};

TEST_CASE("the end of an episode is on the right step") {
  const Script script{.play = [](const Moment& m) {
    m.agent().observation[0] = Floats{0.2F, 0.5F, 0.7F, 9}[static_cast<size_t>(m.time)];
    if (m.time < 3) return;
    m.agent().reward = 1;
    m.agent().status = Status::terminated;
  }};
  for (const Settings& algorithm : estimators) {
    const Settings settings = algorithm + Settings{"algorithm.gamma=0.9", "algorithm.fragment_steps=3"};
    CHECK_NEAR(estimate(script, settings + Settings{"algorithm.lambda=0"}).targets, {0.45F, 0.63F, 1});
    CHECK_NEAR(estimate(script, settings + Settings{"algorithm.lambda=1"}).targets, {0.81F, 0.9F, 1});
  }
}

TEST_CASE("an episode never bootstraps from the next") {
  for (const Settings& algorithm : estimators) {
    for (const Status end : {Status::truncated, Status::terminated}) {
      const Script script{.play = [end](const Moment& m) {
        m.agent().observation[0] = m.episode == 0 ? 2 : 50;
        if (m.time == 2) m.agent().status = end;
      }};
      const Floats advantages =
          estimate(script, algorithm + Settings{"algorithm.gamma=0.5", "algorithm.fragment_steps=3"})
              .advantages;
      CHECK(advantages[1] == (end == Status::truncated ? -1 : -2));
      CHECK(advantages[2] == -25);  // Cut by the fragment's end, so it bootstraps from its own episode.
    }
  }
}

TEST_CASE(
    "PPO's objective is the lower of the plain and the clipped one, and a clipped step has no gradient") {
  // Both actions have the probability 1/2 and V is 0, so the advantage is the reward. Unclipped, the gradient
  // at the chosen action's logit is -ratio * advantage / 2.
  for (const auto [ratio, advantage, loss, gradient] : std::vector<std::array<float, 4>>{{0.5, 2, -1, -0.5},
                                                                                         {1.1, 2, -2.2, -1.1},
                                                                                         {1.5, 2, -2.4, 0},
                                                                                         {0.5, -2, 1.6, 0},
                                                                                         {0.9, -2, 1.8, 0.9},
                                                                                         {1.5, -2, 3, 1.5}}) {
    for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
      Loop loop(make_spec(one_paid_step(Space::discrete(2), advantage),
                          {"algorithm.name=ppo", "algorithm.clip=0.2", "algorithm.entropy_weight=0",
                           "algorithm.fragment_steps=4", "algorithm.normalize_rewards=false",
                           "algorithm.normalize_advantages=false", "model.hidden=[]", backend}));
      loop.pin({});
      Draw draw = draw_with_actions(loop, {0});
      for (auto& [name, array] : draw.data[0].columns()) {
        if (name == "log_prob") std::ranges::fill(array.edit<float>(), std::log(0.5F / ratio));
      }
      CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {gradient, -gradient});
      CHECK(metrics_of(loop, draw)["policy_loss"] == doctest::Approx(loss));
    }
  }
}

TEST_CASE("V-trace caps its ratios") {
  using enum RowKind;
  GraphBench bench{Rng(1), 3};
  bench.batch.add(column::kind, Array::of(std::vector{step, step, truncated}));
  bench.batch.add(column::reward, Array::of(Floats{1, 2, NAN}));
  bench.batch.add("value", Array::of(Floats{1, 2, 4}));
  bench.batch.add("ratio", Array::of(Floats{4, 0.5, NAN}));
  // The errors are 1 and 2.
  const auto estimated = [](Graph& g) {
    return vtrace(g, g.column("value"), g.column("ratio"), 0.5, 1, {.rho = 2, .c = 1});
  };
  for (const Backend backend : {Backend::fused, Backend::torch}) {
    CHECK(bench.evaluate([&](Graph& g) { return estimated(g).target; }, backend) ==
          Floats{1 + 2 * 1 + 0.5 * 1 * 1, 2 + 0.5 * 2, 4});
    CHECK(bench.evaluate([&](Graph& g) { return estimated(g).advantage; }, backend) ==
          Floats{1 + 0.5 * 3 - 1, 2, 0});
  }
}

TEST_CASE("the step before a cut is learnt from") {
  const Script script{.play = [](const Moment& m) {
    m.agent().observation[0] = static_cast<float>(m.time) / 8;
    if (m.time < 8) return;
    m.agent().reward = static_cast<float>(m.agent().choice());
    m.agent().status = Status::terminated;
  }};
  const Run run =
      train(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=8", "workers.envs=16",
                               "stop.episode_return=0.96", "stop.env_steps=20000"}));
  CHECK(run.result.stopped_by == "episode_return");
}

TEST_CASE("the first ratio of every synchronous round is 1") {
  for (const char* env : {"env.id=CartPole-v1", "env.id=Pendulum-v1"}) {
    Loop loop(make_spec({env, "algorithm.name=ppo", "model.normalize_observations=true",
                         "algorithm.clip=1e-5", "algorithm.epochs=2"}));
    loop.restore(after_first_round(loop.spec));
    for (int round = 0; round < 4; ++round) {
      loop.gather();
      loop.path.begin(loop.shard.draw().value());
      std::vector<double> clipped;
      while (loop.path.pending()) {
        loop.path.gradients();
        loop.path.apply();
        clipped.push_back(loop.path.take_metrics()["clip_fraction"]);
      }
      CHECK(clipped.front() == 0);
      CHECK(clipped.back() > 0.5);
      loop.shard.learned(loop.path.finish());
      loop.weights = loop.path.publish();
    }
  }
}

TEST_CASE("values that workers record give the update that the learner's own would") {
  for (const char* model : {"model.lstm=0", "model.lstm=5"}) {
    const Settings shared{"algorithm.name=ppo", "model.shared=true", "model.normalize_observations=true",
                          model};
    const Script script = noise(3, Space::discrete(3), true);
    Loop loop(make_spec(script, shared));
    const Spec unrecorded = make_spec(script, shared + Settings{"workers.sample_async=true"});
    UpdatePath other(*unrecorded, {}, 0);
    const LearnerState started = after_first_round(loop.spec);
    other.restore(started);
    loop.restore(started);
    for (int round = 0; round < 3; ++round) {
      loop.gather();
      const Draw draw = loop.shard.draw().value();
      REQUIRE(draw.data[0].find("value") != nullptr);
      for (other.begin(draw); other.pending(); other.apply()) other.gradients();
      other.finish();
      loop.shard.learned(loop.learn(draw));
      loop.weights = loop.path.publish();
    }
    CHECK(weights_hash(other.state().weights) == weights_hash(loop.path.state().weights));
  }
}

TEST_CASE("a leftover step or equal advantages leave the weights finite") {
  const Script constant{.play = [](const Moment&) {}};
  for (const Script& script : {constant, noise(2, Space::discrete(2))}) {
    for (const char* steps : {"algorithm.fragment_steps=65", "algorithm.fragment_steps=1"}) {
      Loop loop(make_spec(
          script, {"algorithm.name=ppo", steps, "algorithm.minibatch_size=64", "algorithm.epochs=3"}));
      CHECK_NOTHROW(loop.round());
      CHECK(loop.path.clock().updates == (loop.path.clock().env_steps == 65 ? 6 : 3));
    }
  }
}

TEST_CASE("a batch of one step still trains the policy") {
  Loop loop(make_spec(
      {"env.id=CartPole-v1", "algorithm.name=a2c", "workers.envs=1", "algorithm.fragment_steps=1"}));
  loop.round();
  CHECK(std::abs(loop.path.take_metrics()["policy_loss"]) > 0.1);
}

TEST_CASE("rewards are scaled by the deviation of returns that run across fragments") {
  const Script script{.play = [](const Moment& m) { m.agent().reward = 8; }, .time_limit = 3};
  Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=2"}));
  RewardScaler scaler({.reward_scaling = 0.5});
  Floats scaled;
  Metrics metrics;
  for (int i = 0; i < 2; ++i) scaler.scale(loop.sample().trajectories[0], scaled, metrics);
  // The returns were 8, 12, 14 and 8.
  Batch state;
  scaler.save(state);
  CHECK(Moments(state.section("returns")).mean(0) == doctest::Approx(10.5));
  CHECK(scaled[0] == doctest::Approx(8 / std::sqrt(6.75)));
}

TEST_CASE("schedules follow the env-step clock") {
  Loop loop(
      make_spec({"env.id=CartPole-v1", "algorithm.name=ppo", "workers.envs=1", "algorithm.fragment_steps=25",
                 "model.normalize_observations=false", "algorithm.learning_rate=[[0, 0.004], [100, 0.0]]"}));
  for (const double expected : {0.003, 0.002, 0.001, 0.0}) {
    const std::string before = weights_hash(loop.path.state().weights);
    loop.round();
    CHECK(loop.path.take_metrics()["learning_rate"] == doctest::Approx(expected).epsilon(1e-9));
    CHECK((weights_hash(loop.path.state().weights) == before) == (expected == 0));
  }
}

}  // namespace
}  // namespace troupe::test
