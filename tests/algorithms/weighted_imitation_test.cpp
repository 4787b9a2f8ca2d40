#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};
const Settings linear{"model.hidden=[]", "model.normalize_observations=false", "algorithm.gamma=0.5",
                      "algorithm.batch_size=2", "algorithm.beta=1"};

TEST_CASE("IQL fits an expectile of Q, bootstraps from it, and imitates by advantage") {
  // The values are 1 and then 3, so the target is 2.5. The two actions' advantages are 1 and -2, and their
  // weights are e, which is cut to 2, and 0.135335.
  for (const std::string& backend : backends) {
    Loop loop = start({one_paid_step(Space::discrete(2)), linear},
                      {"algorithm.name=iql", "algorithm.expectile=0.7", "algorithm.max_weight=2", backend});
    loop.pin(
        {{"critic.0.weight", {2}}, {"critic.0.bias", {1}}, {"q1.0.bias", {2, 0}}, {"q2.0.bias", {4, -1}}});
    const Draw draw = draw_with_actions(loop, {0, 1});
    CHECK_NEAR(gradient_of(loop, draw, "critic.0.bias"), {-0.1F});
    CHECK(gradient_of(loop, draw, "critic.0.weight") == Floats{0});
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {-0.5, -2.5});
    CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {-0.466166F, 0.466166F});
    CHECK(metrics_of(loop, draw)["value_loss"] == doctest::Approx(0.95));
  }
}

TEST_CASE("IQL's critics see the choices of a mixed action one-hot") {
  Loop loop = start({one_paid_step(Space::tuple({Space::discrete(2), Space::box({-1}, {1})})), linear},
                    {"algorithm.name=iql"});
  loop.pin({{"q1.0.weight", {0, 10, 20, 4}}, {"q2.0.weight", {0, 10, 20, 4}}});
  CHECK(metrics_of(loop, draw_with_actions(loop, {1, 0.5}))["q_mean"] == doctest::Approx(22));
}

TEST_CASE("MARWIL imitates by advantage, in units of a scale that follows its mean square") {
  // The advantage is 2.5 - 1 and the scale is 3, so the weight is the root of e.
  for (const std::string& backend : backends) {
    Loop loop = start({one_paid_step(Space::discrete(2)), linear}, {"algorithm.name=marwil", backend});
    loop.pin(
        {{"critic.0.weight", {2}}, {"critic.0.bias", {1}}, {"log_advantage_variance", {std::log(9.0F)}}});
    const Draw draw = draw_with_actions(loop, {0});
    CHECK_NEAR(gradient_of(loop, draw, "critic.0.bias"), {-1.5});
    CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {-0.824361F, 0.824361F});
    CHECK_NEAR(gradient_of(loop, draw, "log_advantage_variance"), {1 - 2.25F / 9});
  }
}

}  // namespace
}  // namespace troupe::test
