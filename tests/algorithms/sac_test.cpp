#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};
const Settings sac{"algorithm.name=sac", "algorithm.warmup_steps=0", "algorithm.fragment_steps=1",
                   "model.hidden=[]", "algorithm.batch_size=8"};

TEST_CASE("the entropy is right where tanh has rounded to 1") {
  // The noise averages out: it adds -1/2 and 2 * E[noise] to each of three numbers.
  for (const std::string& backend : backends) {
    Loop loop(make_spec(noise(1, Space::box(Floats(3, -1), Floats(3, 1))),
                        sac + Settings{backend, "algorithm.batch_size=100000"}));
    loop.pin({{"policy.0.bias", {10, 10, 10, 0, 0, 0}}});
    loop.round();
    const Metrics metrics = loop.path.take_metrics();
    CHECK(std::abs(-metrics["entropy"] + 1.5 - 53.0843) < 0.05);
    CHECK(std::isfinite(metrics["gradient_norm"]));
  }
}

TEST_CASE("the actor's loss passes through Q and gives it no gradient") {
  // Every episode is one step that pays its action, and Q is pinned to the action. So the critics' own
  // loss has no gradient, and any that they get must be the actor's.
  const Script script{.play =
                          [](const Moment& m) {
                            m.agent().reward = m.agent().action[0];
                            if (m.time == 1) m.agent().status = Status::terminated;
                          },
                      .agents = {Script::agent("agent", 1, Space::box({-1}, {1}))}};
  const Settings cql{"algorithm.name=cql", "model.hidden=[]", "algorithm.conservative_weight=0",
                     "algorithm.batch_size=8"};
  for (const Settings& algorithm : {sac, cql}) {
    for (const std::string& backend : backends) {
      CAPTURE(backend);
      Loop loop = start({script, algorithm}, {backend, "algorithm.normalize_rewards=false"});
      // With a tiny spread and temperature, the policy's gradient at its mean is that of -tanh(0).
      loop.pin({{"q1.0.weight", {0, 1}},
                {"q2.0.weight", {0, 1}},
                {"policy.0.bias", {0, -9}},
                {"log_temperature", {-20}}});
      const Draw draw = next_draws(loop).back();
      for (const char* tensor : {"q1.0.weight", "q2.0.weight"})
        CHECK(gradient_of(loop, draw, tensor) == Floats{0, 0});
      for (const char* tensor : {"q1.0.bias", "q2.0.bias"})
        CHECK(gradient_of(loop, draw, tensor) == Floats{0});
      CHECK(gradient_of(loop, draw, "policy.0.bias")[0] == doctest::Approx(-1));
    }
  }
}

TEST_CASE("the target takes the lower critic, and the temperature moves towards its entropy") {
  const Script script{.play = [](const Moment&) {},
                      .agents = {Script::agent("agent", 1, Space::box({5}, {9}))}};
  for (const std::string& backend : backends) {
    Loop loop(make_spec(script, sac + Settings{backend, "algorithm.gamma=0.5"}));
    loop.pin(
        {{"q1.0.bias", {8}}, {"q2.0.bias", {2}}, {"policy.0.bias", {0, -9}}, {"log_temperature", {-20}}});
    const Draw draw = next_draws(loop).back();
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {7});
    CHECK_NEAR(gradient_of(loop, draw, "q2.0.bias"), {1});
    CHECK(gradient_of(loop, draw, "log_temperature")[0] < -5);
  }
}

TEST_CASE("the conservative term lowers Q off the data, and its multiplier follows the gap") {
  // Q is 3 * action, and every recorded action is -1: the gap is log(sinh(3) * 2 / 3) + 3.
  const Script script{.play = [](const Moment&) {},
                      .time_limit = 5,
                      .agents = {Script::agent("agent", 1, Space::box({-1}, {1}))}};
  for (const std::string& backend : backends) {
    Loop loop = start({script,
                       {"algorithm.name=cql", "model.hidden=[]", "algorithm.conservative_actions=100",
                        "algorithm.target_gap=1"}},
                      {backend});
    loop.pin({{"q1.0.weight", {0, 3}}, {"q2.0.weight", {0, 3}}});
    const Draw draw = draw_with_actions(loop, {-1});
    const double gap = std::log(std::sinh(3) * 2 / 3) + 3;
    CHECK(gradient_of(loop, draw, "log_multiplier")[0] == doctest::Approx(1 - gap).epsilon(0.01));
    loop.path.apply();
    CHECK(loop.path.take_metrics()["conservative_gap"] == doctest::Approx(gap).epsilon(0.01));
  }
}

TEST_CASE("discrete SAC averages over the actions that the mask allows") {
  // The policy is 1/4 and 3/4, with an entropy of 0.562335, and the lower Q is 4 and 0. So the target is
  // 1 + (1 + 0.562335) / 2.
  for (const std::string& backend : backends) {
    Loop loop(make_spec(one_paid_step(Space::discrete(3)),
                        sac + Settings{backend, "algorithm.gamma=0.5", "algorithm.updates_per_step=1"}));
    loop.pin(
        {{"policy.0.bias", {0, 50, std::log(3.0F)}}, {"q1.0.bias", {4, 100, 2}}, {"q2.0.bias", {8, 100, 0}}});
    const Draw draw = draw_with_actions(loop, {0});
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {2.218832F, 0, 0});
    CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {-0.95599F, 0, 0.95599F});
    // The entropy less 0.3 * log(2).
    CHECK_NEAR(gradient_of(loop, draw, "log_temperature"), {0.354391F});
  }
}

TEST_CASE("discrete SAC never takes a forbidden action, in its warm-up or after it") {
  for (const bool warmup : {true, false}) {
    Loop loop(make_spec(
        one_paid_step(Space::discrete(3)),
        sac + Settings{"algorithm.fragment_steps=400", fmt::format("algorithm.random_warmup={}", warmup)}));
    loop.pin({{"policy.0.bias", {0, 100, 20}}});
    const Floats actions = of_steps(loop.sample().trajectories[0], column::action);
    CHECK(std::ranges::count(actions, 1) == 0);
    CHECK(std::abs(std::ranges::count(actions, 2) - (warmup ? 200 : 400)) < 40);
  }
}

TEST_CASE("a target entropy that a mask puts out of reach is lowered") {
  Loop loop(make_spec(one_paid_step(Space::discrete(3)),
                      sac + Settings{"algorithm.target_entropy=1", "algorithm.updates_per_step=1"}));
  loop.pin({});
  CHECK_NEAR(gradient_of(loop, next_draws(loop).back(), "log_temperature"), {0.02F * std::log(2.0F)});
}

TEST_CASE("discrete CQL's conservative term is exact over the allowed actions") {
  // exp(Q) sums to 4, and is 1 for the recorded action. With no discount or reward, Q is right there.
  for (const std::string& backend : backends) {
    Loop loop = start({one_paid_step(Space::discrete(3), 0),
                       {"algorithm.name=cql", "model.hidden=[]", "algorithm.gamma=0",
                        "algorithm.conservative_weight=0.5", "algorithm.batch_size=4"}},
                      {backend});
    loop.pin({{"q1.0.bias", {0, 100, std::log(3.0F)}}, {"q2.0.bias", {0, 100, std::log(3.0F)}}});
    const Draw draw = draw_with_actions(loop, {0});
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {-0.375F, 0, 0.375F});
    CHECK(metrics_of(loop, draw)["conservative_gap"] == doctest::Approx(std::log(4)));
  }
}

TEST_CASE("the multiplier comes back from beyond its cap") {
  for (const std::string& backend : backends) {
    Loop loop =
        start({noise(1, Space::box({-1}, {1})), {"algorithm.name=cql", "algorithm.target_gap=5"}}, {backend});
    // With Q = 0 the gap is near log(2).
    loop.pin({{"log_multiplier", {13}}});
    CHECK(gradient_of(loop, next_draws(loop).back(), "log_multiplier")[0] ==
          doctest::Approx(5 + 3 - std::log(2)).epsilon(0.02));
  }
}

TEST_CASE("unbounded actions and several choices are refused") {
  for (const Space& action : {Space::multi_discrete({2, 2}), Space::box({0}, {INFINITY})}) {
    CHECK_HAS(error_of<UsageError>([&] { make_spec(noise(1, action), sac); }),
              "needs a Discrete action or a Box action with finite bounds");
  }
}

}  // namespace
}  // namespace troupe::test
