#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const Settings linear{"algorithm.name=dqn",
                      "model.hidden=[]",
                      "algorithm.dueling=false",
                      "algorithm.warmup_steps=0",
                      "algorithm.n_step=1",
                      "algorithm.fragment_steps=1",
                      "algorithm.updates_per_step=1",
                      "algorithm.normalize_rewards=false",
                      "model.normalize_observations=false"};
const Settings backends{"model.backend=fused", "model.backend=torch"};

Floats targets(const Loop& loop) {
  return values(loop.path.state().optimiser, "agent/targets");
}

void set_targets(Loop& loop, const Floats& given) {
  LearnerState state = loop.path.state();
  for (auto& [name, array] : state.optimiser.columns()) {
    if (name == "agent/targets") array = Array::of(given);
  }
  loop.restore(state);
}

/// One step from the observation 0 to the observation 1.
Script one_step(bool masked) {
  return {.play =
              [](const Moment& m) {
                m.agent().observation[0] = static_cast<float>(m.time);
                if (!m.agent().mask.empty()) m.agent().mask[1] = 0;
              },
          .time_limit = 1,
          .agents = {Script::agent("agent", 1, Space::discrete(3), masked)}};
}

TEST_CASE("the target takes the best next action that the mask allows") {
  for (const std::string& backend : backends) {
    for (const char* kind : {"algorithm.double_q=true", "algorithm.double_q=false"}) {
      Loop loop(make_spec(one_step(true), linear + Settings{"algorithm.gamma=0.5", backend, kind}));
      loop.pin({{"q.0.weight", {1, 100, 3}}});
      loop.round();
      CHECK(loop.path.take_metrics()["td_error"] == doctest::Approx(1.5));
    }
  }
}

TEST_CASE("a forbidden action never occurs, at random or by choice") {
  const std::vector<std::pair<Settings, std::string>> explorers{
      {linear + Settings{"algorithm.epsilon=1"}, "q.0.bias"},
      {linear + Settings{"algorithm.epsilon=0"}, "q.0.bias"},
      {{"algorithm.name=ppo", "model.hidden=[]"}, "policy.0.bias"}};
  for (const auto& [settings, bias] : explorers) {
    Loop loop(make_spec(one_step(true), settings + Settings{"algorithm.fragment_steps=200"}));
    loop.pin({{bias, {1, 100, 3}}});
    const Floats actions = of_steps(loop.sample().trajectories[0], column::action);
    CHECK(std::ranges::count(actions, 1) == 0);
    CHECK(std::ranges::count(actions, 2) > 70);
  }
}

TEST_CASE("double Q picks with the trained network and values with the target") {
  for (const std::string& backend : backends) {
    for (const bool double_q : {true, false}) {
      Loop loop(make_spec(
          one_step(false),
          linear + Settings{"algorithm.gamma=1", backend, fmt::format("algorithm.double_q={}", double_q)}));
      loop.pin({{"q.0.weight", {5, 1, 1}}});
      set_targets(loop, {2, 9, 0, 0, 0, 0});
      loop.round();
      CHECK(loop.path.take_metrics()["td_error"] == doctest::Approx(double_q ? 2 : 9));
    }
  }
}

TEST_CASE("a dueling Q is the value plus the advantage less its mean") {
  Loop loop(make_spec(one_step(false), linear + Settings{"algorithm.dueling=true", "algorithm.epsilon=0"}));
  loop.pin({{"q.0.bias", {1, 2, 6}}, {"value.0.bias", {10}}});
  const auto policy = loop.spec->algorithm().make_policy({loop.spec->policies[0]});
  policy->load(unpack_weights(*loop.spec, loop.path.state()).policies[0], {});
  Decisions decisions = policy->make_decisions(1);
  decisions.rows = 1;
  CHECK(values(policy->explain(decisions), "q") == Floats{8, 9, 13});
  loop.round();
  CHECK(loop.path.take_metrics()["q_mean"] == doctest::Approx(13));
}

TEST_CASE("targets are copied by env steps, not by updates") {
  for (const std::string& backend : backends) {
    Loop loop(make_spec(noise(2, Space::discrete(2)),
                        linear + Settings{"algorithm.target_period=100", "algorithm.fragment_steps=4",
                                          "algorithm.updates_per_step=0.25", backend}));
    std::vector<int64_t> copied_at;
    while (loop.path.clock().env_steps < 1000) {
      const Floats before = targets(loop);
      loop.round();
      if (targets(loop) == before) continue;
      copied_at.push_back(loop.path.clock().env_steps);
      CHECK(targets(loop) == values(loop.weights.policies[0], "parameters"));
    }
    CHECK(copied_at == std::vector<int64_t>{100, 200, 300, 400, 500, 600, 700, 800, 900, 1000});
  }
}

TEST_CASE("soft targets move by tau for each period") {
  for (const std::string& backend : backends) {
    const Settings soft = linear + Settings{"algorithm.target_period=1", "algorithm.target_tau=0.25",
                                            "algorithm.learning_rate=0", backend};
    for (const int steps : {1, 2}) {
      Loop loop(
          make_spec(one_step(false), soft + Settings{fmt::format("algorithm.fragment_steps={}", steps)}));
      loop.pin({{"q.0.weight", {1, 1, 1}}, {"q.0.bias", {1, 1, 1}}});
      set_targets(loop, Floats(6, 0));
      if (steps == 1) {
        loop.round();
        CHECK_NEAR(targets(loop), Floats(6, 0.25F));
      }
      loop.round();
      CHECK_NEAR(targets(loop), Floats(6, 0.4375F));
    }
  }
}

TEST_CASE("an update's errors become the priorities of the steps that it drew") {
  const Script script{.play = [](const Moment& m) {
    m.agent().reward = static_cast<float>(m.episode + 2);
    if (m.time == 1) m.agent().status = Status::terminated;
  }};
  for (const std::string& backend : backends) {
    Loop loop(
        make_spec(script, linear + Settings{"replay.selector=prioritized", "replay.alpha=1",
                                            "replay.epsilon=0.5", "algorithm.learning_rate=0", backend}));
    loop.pin({});
    for (int i = 0; i < 3; ++i) loop.round();
    CHECK(values(loop.shard.state(), "agent/priority") == Floats{2.5, 3.5, 4.5});
  }
}

}  // namespace
}  // namespace troupe::test
