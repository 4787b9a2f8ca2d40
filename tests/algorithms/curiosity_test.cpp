#include <cmath>
#include <set>

#include "core/learner/graph_algorithm.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

TEST_CASE("RND's bonus is the standardised error on the next observation, and only the predictor learns it") {
  // The observations 0, 0, 2 and 2 become -1, -1, 1 and 1. One of the target's 32 features is 8 times ReLU of
  // that, and the predictor gives 0. So the errors are 0, 0, 2 and 2, and the steps' bonuses are -2, 1 and 1
  // over root 2, halved.
  const Script script{.play = [](const Moment& m) {
    m.agent().observation[0] = m.time < 2 ? 0 : 2;
    if (m.time == 3) m.agent().status = Status::terminated;
  }};
  Floats first(128), second(size_t{32} * 128);
  first[0] = 1;
  second[0] = 8;
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    Loop loop(
        make_spec(script, {"algorithm.name=ppo", "algorithm.curiosity=rnd", "model.hidden=[]",
                           "algorithm.lambda=1", "algorithm.curiosity_gamma=0.5",
                           "algorithm.fragment_steps=3", "model.normalize_observations=false", backend}));
    loop.pin({{"random_target.0.weight", first}, {"random_target.1.weight", second}});
    const Draw draw = draw_with_actions(loop, {0, 1, 1, 0});
    // The returns are -1.25, 1.5 and 1 over root 8. Standardised they are -1.393, 0.906 and 0.488.
    CHECK_NEAR(gradient_of(loop, draw, "curiosity_critic.0.bias"), {-1.25F / std::sqrt(8.0F) / 3});
    CHECK_NEAR(gradient_of(loop, draw, "policy.0.bias"), {0.5F * 1.393466F / 3, -0.5F * 1.393466F / 3});
    CHECK(gradient_of(loop, draw, "predictor.2.bias")[0] == doctest::Approx(-2.0 * 8 / 32 / 3));
    CHECK(gradient_of(loop, draw, "random_target.1.weight") == Floats(second.size()));
    CHECK(metrics_of(loop, draw)["novelty"] == doctest::Approx(2.0 / 3));
  }
}

TEST_CASE("RND takes a large image in blocks") {
  Script script = noise(1, Space::discrete(2));
  script.agents[0].observation = Space::image(4, 84, 50);
  const Spec spec = make_spec(script, {"algorithm.name=ppo", "algorithm.curiosity=rnd"});
  CHECK(spec->policies[0].model.network("predictor").inputs() == 4 * 21 * 13);
}

TEST_CASE("to RND, an id that has an embedding is as far from the next as from any other") {
  Script script = noise(1, Space::discrete(2));
  script.agents[0].observation = Space::discrete(5000);
  const Spec spec = make_default_spec(script, {"algorithm.name=ppo", "algorithm.curiosity=rnd"});
  const Training training = dynamic_cast<const GraphAlgorithm&>(spec->algorithm()).training();
  Batch seen;
  seen.add(column::observation, Array::of(Floats{7, 8, 4000}));
  const Array inputs = training.standardised.back().numbers(seen, spec->policies[0].agent.observation);
  const auto distance = [&](size_t row) {
    const size_t width = inputs.row_bytes() / sizeof(float);
    float sum = 0;
    for (size_t i = 0; i < width; ++i)
      sum += std::abs(inputs.view<float>()[i] - inputs.view<float>()[row * width + i]);
    return sum;
  };
  CHECK(distance(1) > distance(2) / 2);
}

TEST_CASE("RND's critic warms up with the other, and its target does not decay") {
  const Spec spec = make_spec(noise(1, Space::discrete(2)),
                              {"algorithm.name=ppo", "algorithm.curiosity=rnd",
                               "algorithm.critic_warmup_steps=100", "algorithm.weight_decay=0.1"});
  const Training training = dynamic_cast<const GraphAlgorithm&>(spec->algorithm()).training();
  const auto group_of = [&](const char* part) {
    const auto found = std::ranges::find_if(training.groups, [&](const ParameterGroup& group) {
      return std::ranges::count(group.parts, part) > 0;
    });
    return found == training.groups.end() ? training.groups[0] : *found;
  };
  CHECK(group_of("curiosity_critic").rate_share.at(0) == 1);
  CHECK(group_of("random_target").optimiser.weight_decay == 0);
}

}  // namespace
}  // namespace troupe::test
