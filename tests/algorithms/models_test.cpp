// Recurrent and convolutional models, and the spaces that feed them.

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// With every gate open, the cell adds 1 for each step.
const std::map<std::string, Floats> counter{{"lstm.bias", {20, 20, 20, 20}}, {"critic.0.weight", {1}}};
const Settings recurrent{"algorithm.name=a2c", "model.lstm=1", "model.hidden=[]",
                         "algorithm.normalize_rewards=false"};

/// Episodes of 2 steps and of 5, in turn.
const Script two_and_five{.play = [](const Moment& m) {
  if (m.time == (m.episode % 2 == 0 ? 2 : 5)) m.agent().status = Status::terminated;
}};

Floats cells(const Batch& trajectory) {
  Floats found;
  for (size_t row = 0; row < trajectory.rows(); ++row)
    found.push_back(trajectory.view<float>(column::state)[2 * row + 1]);
  return found;
}

TEST_CASE("recurrent state starts at 0 in each episode, and is kept across a cut") {
  Loop loop(make_spec(two_and_five, recurrent + Settings{"algorithm.fragment_steps=4"}));
  loop.pin(counter);
  CHECK_NEAR(cells(loop.sample().trajectories[0]), {0, 1, 2, 0, 1, 2});
  CHECK_NEAR(cells(loop.sample().trajectories[0]), {2, 3, 4, 5, 0, 1});
}

TEST_CASE("sequences of unequal length give the loss of their steps, however they are cut") {
  // V is tanh of the steps so far, and with no reward or discount its target is 0.
  double expected = 0;
  for (const int steps : {1, 2, 1, 2, 3, 4, 5}) expected += std::pow(std::tanh(steps), 2) / 7;
  for (const int length : {1, 2, 3, 16}) {
    Loop loop(make_spec(two_and_five, recurrent + Settings{"algorithm.fragment_steps=7", "algorithm.gamma=0",
                                                           fmt::format("model.sequence_length={}", length)}));
    loop.pin(counter);
    loop.round();
    CHECK(loop.path.take_metrics()["value_loss"] == doctest::Approx(expected));
  }
}

TEST_CASE("a recurrent learner sees what its workers saw") {
  Loop loop(
      make_spec(noise(3, Space::box({-1}, {1})), {"algorithm.name=a2c", "model.lstm=7", "workers.envs=3",
                                                  "model.sequence_length=4", "algorithm.learning_rate=0.1"}));
  loop.restore(after_first_round(loop.spec));
  for (int round = 0; round < 4; ++round) {
    loop.round();
    CHECK(std::abs(loop.path.take_metrics()["kl"]) < 1e-6);
  }
}

TEST_CASE("stacked frames keep the last observation, and never reach into another episode") {
  for (const Space& space : {Space::box({0}, {255}), Space::image(1, 1, 1)}) {
    const Script script{.play =
                            [](const Moment& m) {
                              for (float& x : m.agent().observation)
                                x = static_cast<float>(100 * m.episode + m.time);
                              for (uint8_t& x : m.agent().pixels)
                                x = static_cast<uint8_t>(100 * m.episode + m.time);
                            },
                        .time_limit = 3,
                        .agents = {{"agent", space, Space::discrete(2)}}};
    const Batch trajectory =
        Loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=4", "env.frame_stack=2"}))
            .sample()
            .trajectories[0];
    const Floats expected{0, 0, 0, 1, 1, 2, 2, 3, 100, 100, 100, 101};
    if (space.dtype() == DType::f32) {
      CHECK(values(trajectory, column::observation) == expected);
    } else {
      CHECK(std::ranges::equal(trajectory.view<uint8_t>(column::observation), expected));
    }
  }
}

TEST_CASE("in turns, a stack holds an agent's own turns, and then where a time limit found it") {
  const Script script{.play =
                          [](const Moment& m) {
                            m.agent().observation[0] = static_cast<float>(m.time);
                            m.agent().status = m.time % 3 == 1 ? Status::acting : Status::waiting;
                          },
                      .time_limit = 6};
  Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=6", "env.frame_stack=2"}));
  CHECK(values(loop.sample().trajectories[0], column::observation) == Floats{1, 1, 1, 4, 4, 6});
}

TEST_CASE("the default convolutions suit an image of any size") {
  for (size_t side = 1; side < 90; ++side) {
    CHECK_NOTHROW(make_spec({.agents = {{"agent", Space::image(1, side, 90), Space::discrete(2)}}},
                            {"algorithm.name=ppo"}));
  }
}

TEST_CASE("a convolution sees pixels from 0 to 1, channel by channel and row by row") {
  const Script script{.play = [](const Moment& m) { m.agent().pixels[1 * 6 + 1 * 3 + 2] = 51; },
                      .agents = {{"agent", Space::image(2, 2, 3), Space::box({-INFINITY}, {INFINITY})}}};
  Loop loop(make_spec(script, {"algorithm.name=ppo", "model.hidden=[]", "model.conv_channels=[1]",
                               "model.conv_kernels=[2]", "model.conv_strides=[1]"}));
  loop.pin({{"conv.0.weight", {1, 2, 3, 4, 5, 6, 7, 8}}, {"policy.0.weight", {1, 10}}, {"log_std", {-30}}});
  CHECK(values(loop.sample().trajectories[0], column::action)[0] == doctest::Approx(0.2 * 8 * 10));
}

TEST_CASE("the critics may have widths of their own, and hidden layers a norm") {
  const auto described = [](const Settings& settings) {
    return make_spec(Settings{"env.id=Pendulum-v1", "model.hidden=[5]"} + settings)
        ->policies[0]
        .model.describe();
  };
  CHECK(described({"algorithm.name=sac", "model.critic_hidden=[7, 8]", "model.layer_norm=true"}) ==
        Settings{"policy: 3 -> 5 layer norm relu -> 2",
                 "q1: 3 + 1 -> 7 layer norm relu -> 8 layer norm relu -> 1",
                 "q2: 3 + 1 -> 7 layer norm relu -> 8 layer norm relu -> 1", "log_temperature: [1]"});
  CHECK(described({"algorithm.name=ppo", "model.critic_hidden=[]"})[1] == "critic: 3 -> 1");
  CHECK(
      described({"algorithm.name=ppo", "model.critic_hidden=[9]", "model.lstm=4"}) ==
      Settings{"trunk: 3 -> 5 tanh -> LSTM 4", "policy: 4 -> 1", "critic: 4 -> 9 tanh -> 1", "log_std: [1]"});
}

TEST_CASE("nested spaces are encoded part by part, and only continuous numbers are filtered") {
  const Space space = Space::dict({{"flags", Space::multi_binary(1)},
                                   {"pair", Space::tuple({Space::discrete(3), Space::box({0}, {9})})}});
  CHECK(space.describe() == "Dict(flags: MultiBinary(1), pair: Tuple(Discrete(3), Box(1)))");
  CHECK(space.objection(Floats{1, 3, 0}) ==
        R"(has a part "pair" that has a part "0" that has 3 at index 0, outside [0, 2])");
  Moments filter(3);
  filter.add(Floats{0, 0, 2}.data());
  filter.add(Floats{1, 2, 6}.data());
  Encoder encoder(space);
  encoder.set_filter(filter);
  Floats inputs(encoder.width());
  encoder.encode(Array::of(Floats{1, 2, 8}).row(0), 1, inputs.data());
  CHECK_NEAR(inputs, {0, 1, 0, 0, 1, 2});
}

TEST_CASE("what cannot work together is refused at the start") {
  const auto refusal = [](const Settings& settings) {
    return error_of<UsageError>([&] { make_spec(settings); });
  };
  const Settings pixels{"env.id=Catch-v0", "algorithm.name=ppo"};
  const Settings plain{"env.id=CartPole-v1", "algorithm.name=ppo"};
  const Settings large{"model.conv_channels=[4]", "model.conv_kernels=[12]", "model.conv_strides=[1]"};
  CHECK_HAS(refusal(plain + Settings{"model.backend=fused", "model.custom=test:stateful"}),
            "only libtorch can run the code of");
  CHECK_HAS(refusal(plain + Settings{"model.shared=true", "model.critic_hidden=[8]"}),
            "only with model.shared = false");
  CHECK_HAS(refusal(pixels + Settings{"model.normalize_observations=true"}), "images are not normalised");
  CHECK_HAS(refusal(pixels + large), "a kernel of 12 has an input of only 11 x 11");
  CHECK_HAS(refusal(pixels + Settings{"model.conv_channels=[4]"}), "lists of one length");
  CHECK_HAS(refusal(plain + Settings{"model.initial_log_std=-1"}), "has no effect on Discrete(2)");
  CHECK_HAS(refusal(plain + Settings{"nodes=5"}), "must be a list of tables");
  CHECK_HAS(refusal(plain + large), "need an image");
  CHECK_HAS(refusal(plain + Settings{"algorithm.name=sac", "model.lstm=8", "model.critic_encoder=true"}),
            "only one recurrent state");
  CHECK_HAS(refusal(plain + Settings{"algorithm.name=a3c", "learners.count=2"}), "so it has one learner");
  CHECK_HAS(refusal(plain + Settings{"algorithm.name=bc", "workers.count=2"}),
            "only with an algorithm that samples");
  CHECK_HAS(refusal(plain + Settings{"model.custom=mine"}), "no model is registered as \"mine\"");
  CHECK_HAS(refusal(plain + Settings{"callbacks=mine"}), "no callbacks are registered as \"mine\"");
  CHECK_HAS(error_of<UsageError>(
                [] { make_spec(noise(1, Space::multi_discrete({2, 2})), {"algorithm.name=dqn"}); }),
            "has MultiDiscrete(2, 2)");
}

}  // namespace
}  // namespace troupe::test
