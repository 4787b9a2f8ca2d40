#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};
const Settings td3{"algorithm.name=td3",         "algorithm.warmup_steps=0",
                   "algorithm.fragment_steps=1", "algorithm.batch_size=4",
                   "algorithm.gamma=0.5",        "model.hidden=[]",
                   "algorithm.target_noise=0",   "model.normalize_observations=false"};
const Space line = Space::box({-1}, {1});

/// The policy's action is 1/2, and the critics are 2s + 4a and s + 10a.
Loop pinned(const Settings& settings) {
  Loop loop(make_spec(one_paid_step(line), td3 + settings));
  loop.pin({{"policy.0.bias", {std::atanh(0.5F)}}, {"q1.0.weight", {2, 4}}, {"q2.0.weight", {1, 10}}});
  return loop;
}

TEST_CASE("TD3's target takes the lower critic, and its policy follows the first") {
  // The target is 1 + min(4, 6) / 2, and the critics give 1 and 2.5.
  for (const std::string& backend : backends) {
    Loop loop = pinned({backend});
    const Draw draw = draw_with_actions(loop, {0.25});
    CHECK_NEAR(gradient_of(loop, draw, "q1.0.bias"), {-4});
    CHECK_NEAR(gradient_of(loop, draw, "q2.0.bias"), {-1});
    CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {-3});
  }
}

TEST_CASE("the noise on TD3's target action is clipped") {
  // The action is nearly always 1/4 or 3/4, for targets of 2.5 and 3.5, and losses of 2.25 and 7.25.
  Loop loop =
      pinned({"algorithm.target_noise=10", "algorithm.target_noise_clip=0.25", "algorithm.batch_size=40000"});
  CHECK(std::abs(metrics_of(loop, draw_with_actions(loop, {0.25}))["q_loss"] - 4.75) < 0.06);
}

TEST_CASE("TD3's policy steps in one update of policy_delay") {
  Loop loop = pinned({"algorithm.policy_delay=3"});
  std::vector<int> moved;
  for (int update = 0; update < 7; ++update) {
    const Floats before = values(loop.path.weights().policies[0], "parameters");
    loop.round();
    if (values(loop.path.weights().policies[0], "parameters") != before) moved.push_back(update);
  }
  CHECK(moved == std::vector{0, 3, 6});
}

TEST_CASE("TD3's workers add noise of the given size") {
  Loop loop = pinned({"algorithm.fragment_steps=4000", "algorithm.random_warmup=false",
                      "algorithm.noise=white", "algorithm.exploration_noise=0.1"});
  double squares = 0;
  for (const float action : of_steps(loop.sample().trajectories[0], column::action))
    squares += (action - 0.5) * (action - 0.5);
  CHECK(std::abs(std::sqrt(squares / 4000) - 0.1) < 0.005);
}

TEST_CASE("a policy that is clipped and not squashed comes back from beyond its bounds") {
  Loop loop(make_spec(one_paid_step(line), td3 + Settings{"model.squash=false"}));
  loop.pin({{"policy.0.bias", {4}}, {"q1.0.weight", {0, 1}}});
  CHECK_NEAR(gradient_of(loop, next_draws(loop).back(), "policy.0.bias"), {2 * 3 - 1});
}

TEST_CASE("TD3 refuses an action that it cannot take") {
  CHECK_HAS(error_of<UsageError>([] { make_spec(one_paid_step(Space::discrete(2)), td3); }),
            "td3 needs a Box action with finite bounds");
}

}  // namespace
}  // namespace troupe::test
