// tests/net/test_xqc.py compares a whole update with PyTorch's.

#include "core/kernels/vector_math.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Space line = Space::box({-1}, {1});
const Settings xqc{"algorithm.name=xqc",
                   "algorithm.warmup_steps=0",
                   "model.hidden=[6]",
                   "algorithm.batch_size=8",
                   "algorithm.gamma=0.9",
                   "algorithm.fragment_steps=200",
                   "algorithm.updates_per_step=0.01"};

double unit_after_a_round(const Script& script) {
  Loop loop(make_spec(script, xqc));
  loop.round();
  return loop.path.take_metrics()["reward_unit"];
}

TEST_CASE("XQC's atoms hold the returns in any units, also those that pass a time limit") {
  for (const float reward : {1e-6F, -3e4F}) {
    Script script = one_paid_step(line, reward);
    CHECK(unit_after_a_round(script) / std::abs(reward) == doctest::Approx(10.0 / 5));
    script.play = [=](const Moment& m) {
      m.agent().reward = reward;
      if (m.time > 0) m.agent().status = Status::terminated;
    };
    CHECK(unit_after_a_round(script) / std::abs(reward) == doctest::Approx(1.0 / 5));
  }
}

TEST_CASE("XQC's weights have rows of unit length, at the start and after its updates") {
  Loop loop(make_spec(noise(3, line), xqc + Settings{"algorithm.learning_rate=0.1"}));
  for (int round = 0; round < 2; ++round, loop.round()) {
    const Batch weights = loop.path.state().weights.section("agent/model");
    for (const char* name : {"policy.0.weight", "policy.1.weight", "q1.0.weight", "q2.1.weight"}) {
      const size_t width = weights[name].shape()[1];
      for (size_t row = 0; row < weights[name].rows(); ++row) {
        const auto own = weights.view<float>(name).subspan(row * width, width);
        CHECK(kernels::dot(own, own) == doctest::Approx(1));
      }
    }
  }
}

TEST_CASE("while the policy rests, its loss is neither worked out nor logged") {
  for (const char* name : {"algorithm.name=xqc", "algorithm.name=td3"}) {
    Loop loop(make_spec(noise(3, line), xqc + Settings{name}));
    const Draw draw = next_draws(loop).back();
    for (const bool rests : {false, true, false}) {
      const Metrics metrics = metrics_of(loop, draw);
      CHECK(std::isnan(metrics["policy_loss"]) == rests);
      CHECK(metrics["q_loss"] > 0);
    }
  }
}

TEST_CASE("XQC explores a small task with pink noise, and a large one with white") {
  const auto colour = [](size_t observed) {
    return make_default_spec(noise(observed, line), {"algorithm.name=xqc"})
        ->config()
        .text_of("algorithm.noise");
  };
  CHECK(colour(3) == "\"pink\"");
  CHECK(colour(17) == "\"white\"");
}

TEST_CASE("XQC takes several learners only with layer norm") {
  const Settings two = xqc + Settings{"learners.count=2"};
  CHECK_HAS(error_of<UsageError>([&] { make_spec(noise(3, line), two); }), "or model.layer_norm = true");
  CHECK(make_spec(noise(3, line), two + Settings{"model.layer_norm=true"})->config().total_learners() == 2);
}

}  // namespace
}  // namespace troupe::test
