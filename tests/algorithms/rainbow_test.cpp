#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};
const Settings dqn{"algorithm.name=dqn",
                   "algorithm.warmup_steps=0",
                   "algorithm.fragment_steps=1",
                   "algorithm.batch_size=4",
                   "algorithm.gamma=0.5",
                   "algorithm.updates_per_step=1",
                   "model.hidden=[]",
                   "algorithm.dueling=false",
                   "algorithm.epsilon=0",
                   "model.normalize_observations=false"};
const Settings three_atoms{"model.atoms=3", "model.atom_spacing=even", "model.value_min=0",
                           "model.value_max=2"};
const float ln2 = std::log(2.0F);

TEST_CASE("a distribution's target is the best next action's, moved and projected onto the atoms") {
  // That action has 1/4, 1/4 and 1/2. They move to 1, 1.5 and 2, for a target of 0, 3/8 and 5/8.
  for (const std::string& backend : backends) {
    Loop loop(make_spec(one_paid_step(Space::discrete(2)), dqn + three_atoms + Settings{backend}));
    loop.pin({{"q.0.bias", {0, 0, 0, 0, 0, ln2}}});
    const Draw draw = draw_with_actions(loop, {0});
    CHECK_NEAR(gradient_of(loop, draw, "q.0.bias"),
               {1 / 3.0F, 1 / 3.0F - 0.375F, 1 / 3.0F - 0.625F, 0, 0, 0});
    const Metrics metrics = metrics_of(loop, draw);
    CHECK(metrics["q_loss"] == doctest::Approx(0.437049));
    CHECK(metrics["q_mean"] == doctest::Approx(1));
    CHECK(metrics["targets_clipped"] == 0);
  }
}

TEST_CASE("a return beyond the atoms goes to the last, and is counted") {
  for (const float reward : {-5.0F, 5.0F}) {
    Loop loop(make_spec(one_paid_step(Space::discrete(2), reward), dqn + three_atoms));
    loop.pin({});
    const Draw draw = draw_with_actions(loop, {0});
    CHECK(gradient_of(loop, draw, "q.0.bias")[reward < 0 ? 0 : 2] == doctest::Approx(-2 / 3.0));
    CHECK(metrics_of(loop, draw)["targets_clipped"] == 1);
  }
}

TEST_CASE("atoms spread out with their distance from 0, and must rise") {
  const auto atoms = [](const Settings& range) {
    return make_spec(one_paid_step(Space::discrete(2)), dqn + Settings{"model.atoms=5"} + range)
        ->policies[0]
        .model.greedy.atoms;
  };
  CHECK_NEAR(atoms({"model.value_min=-3", "model.value_max=3"}), {-3, -1, 0, 1, 3});
  CHECK_HAS(error_of<UsageError>([&] { atoms({"model.value_min=3", "model.value_max=3"}); }),
            "not far enough above 3");
}

TEST_CASE("a dueling distribution adds the value's logits to each action's, less their mean") {
  Loop loop(
      make_spec(one_paid_step(Space::discrete(2)), dqn + three_atoms + Settings{"algorithm.dueling=true"}));
  // The two actions' probabilities are as 1 : 1 : 4 and 1 : 1 : 1.
  loop.pin({{"q.0.bias", {7, 0, 2 * ln2, 7, 0, 0, 0, 0, ln2}}});
  const auto policy = loop.spec->algorithm().make_policy({loop.spec->policies[0]});
  policy->load(unpack_weights(*loop.spec, loop.path.state()).policies[0], {});
  Decisions decisions = policy->make_decisions(1);
  decisions.rows = 1;
  CHECK_NEAR(values(policy->explain(decisions), "q"), {1.5, 1});
}

TEST_CASE("a noisy layer explores by the signed root of normal noise, and learns its size") {
  // The first action wins when that passes 1/2, which has a probability of 0.401.
  Loop loop(make_spec(one_paid_step(Space::discrete(2), 0),
                      dqn + Settings{"model.noisy=true", "algorithm.fragment_steps=4000", "algorithm.gamma=0",
                                     "algorithm.updates_per_step=0.00025", "algorithm.batch_size=40000",
                                     "algorithm.huber_delta=100"}));
  loop.pin({{"q.0.bias", {0, 0.5}}, {"q_noise.0.bias", {1, 0}}});
  // The gradient of half its square is the mean of |z|.
  CHECK(std::abs(gradient_of(loop, draw_with_actions(loop, {0}), "q_noise.0.bias")[0] - 0.7979) < 0.015);
  CHECK(std::abs(std::ranges::count(of_steps(loop.sample().trajectories[0], column::action), 0) - 1605) <
        100);
}

TEST_CASE("Ape-X takes atoms and noise") {
  const Run run = train(make_spec(
      {"env.id=CartPole-v1", "algorithm.name=apex", "model.atoms=11", "model.noisy=true", "stop.updates=5"}));
  CHECK(run.result.error == "");
  CHECK(run.result.metrics["targets_clipped"] >= 0);
}

}  // namespace
}  // namespace troupe::test
