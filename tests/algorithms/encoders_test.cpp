// What lies between the observation and the heads: padding, a critic's own encoder, and the GRU.

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// Shows one lit pixel, at `*lit`.
Script one_pixel(const Space& image, const std::shared_ptr<size_t>& lit, Space action = Space::discrete(2)) {
  Script script{.play =
                    [lit](const Moment& m) {
                      std::ranges::fill(m.agent().pixels, 0);
                      m.agent().pixels[*lit] = 255;
                      m.agent().reward = 1;
                    },
                .time_limit = 3,
                .agents = {Script::agent("agent", 1, std::move(action))}};
  script.agents[0].observation = image;
  return script;
}

/// With every weight above 0, the value of an image says whether the model sees its lit pixel.
bool sees_last_pixel(size_t height, size_t width, const Settings& settings) {
  const Spec spec = make_spec(one_pixel(Space::image(1, height, width), std::make_shared<size_t>(0)),
                              Settings{"algorithm.name=a2c", "model.hidden=[]"} + settings);
  const PolicySpec& policy = spec->policies[0];
  Floats parameters(policy.model.size(), 0);
  for (const TensorSpec& tensor : policy.model.tensors()) {
    if (tensor.shape.size() > 1) std::fill_n(&parameters[tensor.offset], tensor.size, 0.1F);
  }
  Batch weights;
  weights.add("parameters", Array::of(parameters));
  const std::unique_ptr<Policy> acting = spec->algorithm().make_policy({policy});
  acting->load(weights, {});
  Decisions decisions = acting->make_decisions(1);
  Rng rng(1);
  decisions.streams[0] = &rng;
  decisions.observations.back() = std::byte{255};
  return acting->explain(decisions)["value"].value<float>() > 0;
}

TEST_CASE("default convolutions see the far corner of any image") {
  for (const auto& [height, width] :
       {std::pair(64, 64), {66, 37}, {41, 96}, {84, 84}, {16, 17}, {9, 9}, {8, 5}}) {
    CAPTURE(height * 1000 + width);
    CHECK(sees_last_pixel(height, width, {}));
  }
  const Settings own{"model.conv_channels=[2]", "model.conv_kernels=[4]", "model.conv_strides=[3]"};
  CHECK(sees_last_pixel(12, 11, own));
  CHECK(sees_last_pixel(12, 11, own + Settings{"model.conv_padding=same"}));
  CHECK(!sees_last_pixel(12, 11, own + Settings{"model.conv_padding=none"}));
  CHECK(!sees_last_pixel(64, 64, {"config_version=2"}));
}

TEST_CASE("the same padding divides the sides by the stride") {
  const Spec spec =
      make_spec(one_pixel(Space::image(1, 21, 12), std::make_shared<size_t>(0)),
                {"algorithm.name=ppo", "model.conv_channels=[2, 3]", "model.conv_kernels=[4, 3]",
                 "model.conv_strides=[2, 1]", "model.conv_padding=same"});
  CHECK(spec->policies[0].model.network("trunk").output_shape() == Shape{11, 6, 3});
}

/// The networks that the first update changes.
std::string changed_networks(const Settings& settings) {
  const Script script = one_pixel(Space::image(1, 5, 5), std::make_shared<size_t>(7), Space::box({-1}, {1}));
  Loop loop(make_spec(script, Settings{"model.hidden=[4]", "model.activation=tanh"} + settings));
  const Floats before = values(loop.path.whole_weights().policies[0], "parameters");
  while (loop.path.clock().updates < 2) loop.round();
  const Floats after = values(loop.path.whole_weights().policies[0], "parameters");
  std::string names;
  for (const NetworkSpec& network : loop.spec->policies[0].model.networks()) {
    const auto part = [&](const Floats& all) { return std::span(all).subspan(network.offset, network.size); };
    if (!std::ranges::equal(part(before), part(after))) names += network.name + " ";
  }
  return names;
}

TEST_CASE("each of two encoders is trained by its own head alone") {
  const std::string own = "model.critic_encoder=true";
  CHECK(changed_networks({"algorithm.name=ppo", own, "algorithm.value_weight=0"}) == "trunk policy ");
  const Settings only_critic{own, "algorithm.learning_rate=0", "algorithm.critic_learning_rate=0.01"};
  CHECK(changed_networks(Settings{"algorithm.name=ppo"} + only_critic) == "critic_trunk critic ");
  for (const std::string name : {"sac", "td3", "tqc"}) {
    CAPTURE(name);
    const Settings replay{"algorithm.name=" + name, "algorithm.warmup_steps=0", "algorithm.batch_size=8"};
    CHECK(changed_networks(replay + only_critic) == "critic_trunk q1 q2 ");
    CHECK(changed_networks(replay + Settings{own, "algorithm.critic_learning_rate=0"}) == "trunk policy ");
  }
}

TEST_CASE("what cannot go together is refused") {
  const auto refusal = [](const Settings& settings) {
    return error_of([&] { make_spec(Settings{"env.id=CartPole-v1", "algorithm.name=ppo"} + settings); });
  };
  CHECK_HAS(refusal({"model.gru=4", "model.lstm=4"}), "an LSTM or a GRU, not both");
  CHECK_HAS(refusal({"model.gru=4", "model.critic_encoder=true"}), "only one recurrent state");
  CHECK_HAS(refusal({"model.shared=true", "model.critic_encoder=true"}), "model.shared = false");
}

}  // namespace
}  // namespace troupe::test
