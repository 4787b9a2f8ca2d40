#include "core/envs/env_sample.hpp"

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Physics {
  double gain = 3.9;  ///< Of a logistic map, which doubles an error every other step.
  double noise = 0;   ///< Relative, in each step.
  float late_bonus = 0;
  int length = 100;
  size_t inputs = 2;
};

Script script_of(const Physics& physics) {
  const auto state = std::make_shared<double>();
  return {.play =
              [=](const Moment& now) {
                double& x = *state;
                x = now.time == 0 ? now.rng.uniform(0.1, 0.9)
                                  : physics.gain * x * (1 - x) * (1 + physics.noise);
                now.agent().observation.back() = static_cast<float>(x);
                now.agent().observation[0] = static_cast<float>(physics.noise);
                now.agent().reward = static_cast<float>(x) + (now.time == 90 ? physics.late_bonus : 0);
                if (now.time == physics.length) now.agent().status = Status::terminated;
              },
          .agents = {Script::agent("agent", physics.inputs)}};
}

struct Machine {
  Script script;
  Spec spec = make_spec(script, {"algorithm.name=ppo"});
  VectorEnv envs{spec->env_maker(1), spec->env, 1, "test"};
};

std::string compared(const Physics& own, const Physics& heads = {}) {
  Machine theirs{script_of(heads)}, ours{script_of(own)};
  const EnvSample sample = sample_env(theirs.envs, {});
  REQUIRE(!sample.episodes.empty());
  return difference_from(sample, "head", ours.envs, {});
}

TEST_CASE("two machines' environments may differ by rounding, even where chaos makes much of it") {
  CHECK(compared({}) == "");
  CHECK(compared({.noise = 1e-15}) == "");
  CHECK(compared({.noise = 1e-7}) == "");
  CHECK(compared({.noise = 1e-7, .inputs = 500}, {.inputs = 500}) == "");
}

TEST_CASE("and by nothing else") {
  CHECK_HAS(compared({.gain = 3.89}), "in step 1 of a seeded episode");
  CHECK_HAS(compared({.gain = 3.89, .noise = 1e-7, .inputs = 500}, {.inputs = 500}), "in step 1");
  CHECK_HAS(compared({.late_bonus = 1}), "in step 90 of a seeded episode, the reward is");
  CHECK_HAS(compared({.length = 99}),
            "in step 99 of a seeded episode, who acts, or whether the episode ends, is not as on head");
  CHECK_HAS(compared({.length = 101}), "in step 100");
}

TEST_CASE("an environment that does not repeat gives no sample") {
  const Script script{.play = [](const Moment& now) { now.agent().reward = static_cast<float>(now.episode); },
                      .time_limit = 3};
  Machine machine{script};
  CHECK(sample_env(machine.envs, {}).episodes.empty());
}

}  // namespace
}  // namespace troupe::test
