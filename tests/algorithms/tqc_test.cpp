#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};
const Settings tqc{"algorithm.name=tqc",     "algorithm.warmup_steps=0",     "algorithm.fragment_steps=1",
                   "algorithm.batch_size=4", "algorithm.gamma=0.5",          "model.hidden=[]",
                   "algorithm.quantiles=2",  "algorithm.dropped_quantiles=1"};
const Space line = Space::box({-1}, {1});

TEST_CASE("TQC's target drops the highest quantiles of the pool, and its policy follows them all") {
  // Of 0, 1, 4 and 10 it keeps two, for targets of 1 and 1.5. The levels are 1/4 and 3/4, and the four
  // losses are 0.1875, 0.015625, 0.5625 and 2.0625.
  for (const std::string& backend : backends) {
    Loop loop(make_spec(one_paid_step(line), tqc + Settings{backend}));
    loop.pin({{"q1.0.bias", {0, 4}}, {"q2.0.bias", {1, 10}}, {"log_temperature", {-30}}});
    const Draw draw = next_draws(loop).back();
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {-0.0625F, 0.0625F});
    CHECK_NEAR(gradient_of(loop, draw, "q2.0.bias"), {-0.015625F, 0.0625F});
    const Metrics metrics = metrics_of(loop, draw);
    CHECK(metrics["q_loss"] == doctest::Approx(2.828125 / 4));
    CHECK(metrics["policy_loss"] == doctest::Approx(-3.75));
  }
}

TEST_CASE("TQC drops as many quantiles when they are equal") {
  for (const std::string& backend : backends) {
    Loop loop(make_spec(one_paid_step(line), tqc + Settings{backend}));
    loop.pin({{"log_temperature", {-30}}});
    CHECK(metrics_of(loop, next_draws(loop).back())["q_loss"] == doctest::Approx(0.25));
  }
}

TEST_CASE("TQC refuses to drop every quantile, and a Discrete action") {
  CHECK_HAS(error_of<UsageError>(
                [] { make_spec(one_paid_step(line), tqc + Settings{"algorithm.dropped_quantiles=2"}); }),
            "leaves none of the 2 quantiles");
  CHECK_HAS(error_of<UsageError>([] { make_spec(one_paid_step(Space::discrete(2)), tqc); }),
            "tqc needs a Box action");
}

}  // namespace
}  // namespace troupe::test
