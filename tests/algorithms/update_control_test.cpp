#include "core/learner/kl_control.hpp"
#include "core/learner/training.hpp"
#include "core/offline/data_set.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings ppo{"env.id=Pendulum-v1", "algorithm.name=ppo", "algorithm.adaptive_kl=inf"};
const Settings sac{"env.id=Pendulum-v1", "algorithm.name=sac", "algorithm.warmup_steps=0"};

/// Whether a round changes the tensor.
bool moves(Loop& loop, const std::string& tensor) {
  const auto now = [&] { return values(loop.path.state().weights, "agent/model/" + tensor); };
  const Floats before = now();
  loop.round();
  return now() != before;
}

TEST_CASE("a KL-led rate moves by half as much again, between the given rate and a hundredth of it") {
  KlControl control({.adaptive = 0.01});
  const auto after = [&](double first, double second) {
    control.begin_batch(2);
    control.observe(first);
    control.observe(second);
    return control.rate_share;
  };
  CHECK(after(0, 0) == 1);
  CHECK(after(0, 0.039) == 1);
  CHECK(after(0, 0.041) == 1 / 1.5);
  CHECK(after(0.011, 0) == 1 / 1.5);
  CHECK(after(0.009, 0) == 1);
  for (int i = 0; i < 20; ++i) after(1, 1);
  CHECK(control.rate_share == 0.01);
}

TEST_CASE("a KL-led rate is reported, and survives a checkpoint") {
  const Spec spec = make_spec(ppo + Settings{"algorithm.adaptive_kl=1e-9", "algorithm.learning_rate=0.003"});
  Loop loop(spec), resumed(spec);
  loop.round();
  resumed.restore(loop.path.state());
  resumed.round();
  CHECK(resumed.path.take_metrics()["learning_rate"] == doctest::Approx(0.002).epsilon(1e-9));
}

TEST_CASE("a KL limit ends a batch's updates") {
  const Settings eight{"algorithm.epochs=2", "algorithm.minibatch_size=256", "algorithm.fragment_steps=64",
                       "model.normalize_observations=false"};
  // The first update measures the policy that sampled, so the second is the first that can pass the limit.
  for (const auto& [limit, updates] :
       {std::pair{"algorithm.target_kl=1e-9", 2}, {"algorithm.target_kl=9", 8}}) {
    Loop loop(make_spec(ppo + eight + Settings{limit}));
    loop.round();
    loop.round();
    CHECK(loop.path.clock().updates == 2 * updates);
  }
}

TEST_CASE("a value that has moved past the clip gets no gradient") {
  // Every episode is one step that pays 10, and V is a bias, which Adam moves by its rate in each update.
  const Script script{.play = [](const Moment& m) {
    m.agent().reward = 10;
    if (m.time == 1) m.agent().status = Status::terminated;
  }};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    for (const auto& [clip, expected] :
         {std::pair{"algorithm.value_clip=0.05", 100.0 - 2 * 10 * 0.05 + 0.05 * 0.05},
          {"algorithm.value_clip=inf", 9.9 * 9.9}}) {
      Loop loop(make_spec(script, {"algorithm.name=ppo", "model.hidden=[]",
                                   "algorithm.normalize_rewards=false", "algorithm.learning_rate=0.1",
                                   "algorithm.epochs=2", "algorithm.fragment_steps=64", backend, clip}));
      loop.pin({});
      loop.gather();
      loop.path.begin(loop.shard.draw().value());
      Metrics last;
      while (loop.path.pending()) {
        loop.path.gradients();
        loop.path.apply();
        last = loop.path.take_metrics();
      }
      CHECK(last["value_loss"] == doctest::Approx(expected).epsilon(1e-4));
      CHECK((last["gradient_norm"] == 0) == (expected > 99));
    }
  }
}

TEST_CASE("the policy, the critic and the temperature each follow their own rate") {
  Loop still_critic(make_spec(ppo + Settings{"algorithm.critic_learning_rate=0"}));
  CHECK(moves(still_critic, "policy.0.weight"));
  CHECK_FALSE(moves(still_critic, "critic.0.weight"));

  Loop only_critics(
      make_spec(sac + Settings{"algorithm.learning_rate=0", "algorithm.critic_learning_rate=1e-3"}));
  CHECK(moves(only_critics, "q2.0.weight"));
  CHECK_FALSE(moves(only_critics, "policy.0.weight"));
  CHECK_FALSE(moves(only_critics, "log_temperature"));

  Loop still_temperature(make_spec(sac + Settings{"algorithm.temperature_learning_rate=0"}));
  CHECK(moves(still_temperature, "policy.0.weight"));
  CHECK_FALSE(moves(still_temperature, "log_temperature"));
}

TEST_CASE("while the critic warms up, the policy stays as it is") {
  Loop loop(make_spec(
      ppo + Settings{"algorithm.critic_warmup_steps=200", "workers.envs=1", "algorithm.fragment_steps=100"}));
  CHECK_FALSE(moves(loop, "policy.0.weight"));
  const Floats critic = values(loop.path.state().weights, "agent/model/critic.0.weight");
  CHECK_FALSE(moves(loop, "log_std"));
  CHECK(values(loop.path.state().weights, "agent/model/critic.0.weight") != critic);
  CHECK(moves(loop, "policy.0.weight"));
}

TEST_CASE("pink noise is standard normal, and correlated in time but not between signals") {
  constexpr int steps = 200'000;
  Rng rng(5);
  double sum = 0, squares = 0, with_last = 0, with_other = 0, last = 0;
  for (int i = 0; i < steps; ++i) {
    rng.tick();
    const double z = rng.pink(0);
    sum += z;
    squares += z * z;
    with_last += z * std::exchange(last, z);
    with_other += z * rng.pink(1);
  }
  CHECK(std::abs(sum / steps) < 0.05);
  CHECK(std::abs(squares / steps - 1) < 0.05);
  // Of nine held numbers, 1 + 1/2 + 1/4 + ... change in a step.
  CHECK(std::abs(with_last / steps - 7.0 / 9) < 0.05);
  CHECK(std::abs(with_other / steps) < 0.05);
}

TEST_CASE("SAC explores with the noise that it is given") {
  for (const auto& [noise, correlated] :
       {std::pair{"algorithm.noise=pink", true}, {"algorithm.noise=white", false}}) {
    Loop loop(make_spec(sac + Settings{noise, "algorithm.fragment_steps=2000"}));
    const Floats actions = of_steps(loop.sample().trajectories[0], column::action);
    double products = 0, squares = 0;
    for (size_t i = 1; i < actions.size(); ++i) {
      products += actions[i] * actions[i - 1];
      squares += actions[i] * actions[i];
    }
    CHECK((products / squares > 0.6) == correlated);
  }
}

TEST_CASE("demonstrations are their share of every minibatch, however much replay holds") {
  const auto paying = [](float reward) {
    return Script{.play = [reward](const Moment& m) { m.agent().reward = reward; }, .time_limit = 5};
  };
  for (const char* selector : {"replay.selector=uniform", "replay.selector=prioritized"}) {
    Loop loop(
        make_spec(paying(0), {"algorithm.name=dqn", "algorithm.n_step=1", "algorithm.warmup_steps=0",
                              "algorithm.batch_size=8", "algorithm.fragment_steps=8", "replay.capacity=16",
                              "offline.path=unread", "offline.share=0.25", selector}),
        [&] { return to_data_set({random_table(paying(1), 10)}, Script::agent()).trajectory; });
    for (int round = 0; round < 5; ++round) loop.round();
    loop.gather();
    const Floats rewards = values(loop.shard.draw().value().data[0], column::reward);
    REQUIRE(rewards.size() >= 8);
    for (size_t row = 0; row < rewards.size(); ++row) CHECK(rewards[row] == (row % 8 < 6 ? 0 : 1));
  }
}

TEST_CASE("weight decay shrinks the weights that get no gradient, and no bias") {
  const Script blind{.play = [](const Moment& /*m*/) {}, .time_limit = 1};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    Loop loop(
        make_spec(blind, {"algorithm.name=a2c", "algorithm.learning_rate=0.1", "algorithm.weight_decay=2",
                          "algorithm.value_weight=0", "model.hidden=[]", backend}));
    loop.pin({{"critic.0.weight", {5}}, {"critic.0.bias", {5}}});
    loop.round();
    const Batch weights = loop.path.state().weights;
    CHECK_NEAR(values(weights, "agent/model/critic.0.weight"), {4});
    CHECK_NEAR(values(weights, "agent/model/critic.0.bias"), {5});
  }
}

TEST_CASE("Adam's moments keep what its betas say") {
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    Loop loop(
        make_spec(noise(2, Space::discrete(2)), {"algorithm.name=a2c", "algorithm.adam_beta1=0.5",
                                                 "algorithm.adam_beta2=0.96", "model.hidden=[]", backend}));
    loop.round();
    // From 0, they are 0.5 g and 0.04 g^2.
    Floats expected = values(loop.path.state().optimiser, "agent/first_moment");
    for (float& moment : expected) moment *= 0.16F * moment;
    CHECK(std::ranges::max(expected) > 0);
    CHECK(distance(values(loop.path.state().optimiser, "agent/second_moment"), expected, 0) < 1e-4);
  }
}

TEST_CASE("an algorithm's own option takes the place of a shared one, whichever is declared first") {
  for (const bool own_first : {false, true}) {
    Options options;
    OptimiserOptions shared;
    double own = 7;
    if (!own_first) shared.declare(options);
    options.add("algorithm.weight_decay", &own, "");
    if (own_first) shared.declare(options);
    CHECK(options.find("algorithm.weight_decay")->text() == "7.0");
  }
}

}  // namespace
}  // namespace troupe::test
