#include "core/run/inheritance.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const Space plane = Space::box({-1, -1}, {1, 1});
const Settings automatic{"algorithm.name=auto"};

std::string chosen(const Script& script, const Settings& settings) {
  return make_default_spec(script, automatic + settings)->config().algorithm_name;
}

TEST_CASE("auto chooses by the spaces, the agents and the steps") {
  CHECK(chosen(noise(17, plane), {"stop.env_steps=100000"}) == "xqc");
  CHECK(chosen(noise(3, plane), {"stop.env_steps=20000"}) == "sac");
  CHECK(chosen(noise(17, plane), {"stop.env_steps=3000000"}) == "ppo");
  CHECK(chosen(noise(17, plane), {}) == "ppo");
  CHECK(chosen(noise(17, plane), {"stop.env_steps=1000"}) == "ppo");
  CHECK(chosen(noise(4, Space::discrete(2)), {"stop.env_steps=20000"}) == "dqn");
  CHECK(chosen(noise(4, Space::discrete(2)), {"stop.env_steps=1000000"}) == "ppo");
  CHECK(chosen(noise(4, Space::discrete(2)), {"stop.env_steps=20000", "env.copies=2"}) == "ppo");
  const Spec goals = make_spec(automatic + Settings{"env.id=BitFlip-v0"});
  CHECK(goals->config().algorithm_name == "dqn");
  CHECK(goals->plan.replay->hindsight > 0);
  CHECK(make_spec(automatic + Settings{"env.id=BitFlip-v0", "env.frame_stack=2"})->config().algorithm_name ==
        "ppo");
}

TEST_CASE("a setting that is taken away under auto stays away on a resume") {
  const TempDir dir;
  const Settings cartpole = automatic + Settings{"env.id=CartPole-v1", "stop.env_steps=100"};
  train(make_spec(cartpole + Settings{"stop.episode_return=400"}), dir.path);
  CHECK(inherit(make_spec(cartpole), dir.path, {})->config().stop.episode_return == 400);
  CHECK_FALSE(inherit(make_spec(cartpole + Settings{"stop.episode_return="}), dir.path, {})
                  ->config()
                  .stop.episode_return);
}

TEST_CASE("auto passes over an algorithm that cannot take the spaces or the settings, and says so") {
  const Settings few{"stop.env_steps=20000"};
  CHECK(chosen(noise(17, Space::box({-INFINITY}, {INFINITY})), few) == "ppo");
  CHECK(chosen(noise(4, Space::multi_discrete({2, 3})), few) == "ppo");
  CHECK(chosen(noise(17, plane), few + Settings{"algorithm.clip=0.1"}) == "ppo");
  const Spec spec = make_default_spec(noise(17, plane),
                                      automatic + few + Settings{"learners.count=2", "algorithm.gamma=0.5"});
  CHECK(spec->config().algorithm_name == "sac");
  CHECK(spec->plan.replay->gamma == 0.5);
  CHECK_HAS(spec->why_chosen, "since xqc would not do");
  CHECK_HAS(error_of<UsageError>([&] {
              chosen(noise(17, plane), few + Settings{"algorithm.clip=0.1", "algorithm.gama=0.5"});
            }),
            "did you mean \"gamma\"");
}

TEST_CASE("auto gives the settings that naming its choice would") {
  const auto resolved = [](const char* name) {
    const std::string text = make_spec({"env.id=Pendulum-v1", "stop.env_steps=20000", "evaluation.episodes=3",
                                        "model.gru=4", "model.burn_in=1", "env.args.g=5", name})
                                 ->config()
                                 .to_toml();
    return text.substr(0, text.find("[derived]"));
  };
  CHECK(resolved("algorithm.name=auto") == resolved("algorithm.name=sac"));
}

TEST_CASE("a run keeps the algorithm that auto chose, when it is resumed for longer or taken over") {
  const TempDir dir;
  const Settings pendulum = automatic + Settings{"env.id=Pendulum-v1"};
  const Run first = train(make_spec(pendulum + Settings{"stop.env_steps=2000"}), dir.path / "run");
  REQUIRE(first.result.error.empty());
  const Settings longer = pendulum + Settings{"stop.env_steps=3000000", "stop.updates=1100"};
  REQUIRE(make_spec(longer)->config().algorithm_name == "ppo");

  const Run resumed = train(make_spec(longer), dir.path / "run", Start::resume);
  CHECK(resumed.result.error.empty());
  CHECK(resumed.result.metrics["temperature"] > 0);
  const Spec taken =
      inherit(make_spec(longer + Settings{"model.from=" + (dir.path / "run").string()}), {}, {});
  CHECK(taken->config().algorithm_name == "sac");
}

}  // namespace
}  // namespace troupe::test
