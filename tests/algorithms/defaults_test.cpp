#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const Settings pendulum{"env.id=Pendulum-v1", "algorithm.name=ppo"};
const Settings cartpole{"env.id=CartPole-v1", "algorithm.name=ppo"};

std::string chosen(const Spec& spec, const char* key) {
  return spec->config().options().find(key)->text();
}

double rate_at(const Spec& spec, int64_t env_steps) {
  return std::get<Schedule*>(spec->config().options().find("algorithm.learning_rate")->field)->at(env_steps);
}

TEST_CASE("defaults follow the spaces, and not the environment's name") {
  const Settings run{"algorithm.name=ppo", "stop.env_steps=1000000", "workers.envs=1"};
  const auto learning_settings = [](const Spec& spec) {
    std::string text;
    for (const Option& option : spec->config().options()) {
      if (option.key.starts_with("algorithm.") || option.key.starts_with("model."))
        text += option.text() + "\n";
    }
    return text;
  };
  const Spec continuous = make_spec(noise(3, Space::box({-2}, {2})), run);
  CHECK(learning_settings(make_spec(pendulum + run)) == learning_settings(continuous));
  CHECK(learning_settings(make_spec(noise(3, Space::discrete(2)), run)) != learning_settings(continuous));
  CHECK(continuous->config().model.normalize_observations);
  CHECK_FALSE(make_spec(run + Settings{"env.id=Catch-v0"})->config().model.normalize_observations);
}

TEST_CASE("what is given wins over what suits the task, even where it is the plain default") {
  const Spec spec =
      make_spec(pendulum + Settings{"model.normalize_observations=false", "algorithm.learning_rate=1e-3",
                                    "model.initial_log_std=0", "stop.env_steps=1000"});
  CHECK_FALSE(spec->config().model.normalize_observations);
  CHECK(rate_at(spec, 1000) == 1e-3);
  CHECK(std::stod(chosen(spec, "model.initial_log_std")) == 0);
}

TEST_CASE("PPO looks further ahead only in a long run") {
  CHECK(chosen(make_spec(cartpole + Settings{"stop.env_steps=499999"}), "algorithm.lambda") == "0.95");
  CHECK(chosen(make_spec(cartpole + Settings{"stop.env_steps=500000"}), "algorithm.lambda") == "0.98");
}

TEST_CASE("PPO keeps exploring a grid in a long run") {
  const auto weight = [](const char* setting) {
    return chosen(make_spec(Settings{"env.id=Catch-v0", "algorithm.name=ppo", "stop.env_steps=500000"} +
                            Settings{setting}),
                  "algorithm.entropy_weight");
  };
  CHECK(weight("seed=2") == "0.04");
  for (const char* other : {"stop.env_steps=499999", "config_version=2", "algorithm.curiosity=rnd"})
    CHECK(weight(other) == "0.01");
}

TEST_CASE("version 1 has the defaults that it had") {
  const Spec spec = make_spec(pendulum + Settings{"config_version=1", "stop.env_steps=1000000"});
  CHECK_FALSE(spec->config().model.normalize_observations);
  CHECK(rate_at(spec, 1'000'000) == 1e-3);
  CHECK(chosen(spec, "algorithm.fragment_steps") == "64");
  CHECK(chosen(spec, "algorithm.adaptive_kl") == "inf");
}

TEST_CASE("the rate falls over the run, and never to nothing") {
  const Spec brief = make_spec(pendulum + Settings{"stop.env_steps=1000"});
  CHECK(rate_at(brief, 0) == doctest::Approx(50 * rate_at(brief, 1000)).epsilon(1e-9));
  CHECK(rate_at(make_spec(cartpole), 1'000'000'000) == doctest::Approx(3e-4).epsilon(1e-9));
  CHECK(rate_at(make_spec(cartpole + Settings{"stop.env_steps=1000000000"}), 2'000'000) ==
        doctest::Approx(3e-4).epsilon(1e-9));
}

TEST_CASE("a resolved config gives itself again, and with more steps a longer schedule") {
  for (const char* name : {"ppo", "impala", "sac"}) {
    const std::string resolved =
        make_spec(pendulum + Settings{fmt::format("algorithm.name={}", name), "stop.env_steps=1000"})
            ->config()
            .to_toml();
    CHECK(RunSpec::parse(resolved)->config().to_toml() == resolved);
    CHECK(rate_at(RunSpec::parse(resolved, {"stop.env_steps=100000"}), 1000) > 9e-4);
  }
}

TEST_CASE("discrete and continuous policies share a run on the defaults") {
  Script script = noise(1, Space::discrete(2));
  script.agents.push_back(Script::agent("other", 1, Space::box({-1}, {1})));
  CHECK(make_spec(script, {"algorithm.name=ppo"})->policies.size() == 2);
}

TEST_CASE("a revised spec keeps the environment that a program set up") {
  const Spec first = make_spec(noise(7, Space::discrete(2)), {"algorithm.name=ppo"});
  auto config = first->config().copy();
  config->adopt("model.hidden", "[3]");
  const Spec revised = RunSpec::revise(first, std::move(config));
  CHECK(revised->config().model.hidden == std::vector<size_t>{3});
  CHECK(revised->env_maker(1)()->spec().agents[0].observation.size() == 7);
}

}  // namespace
}  // namespace troupe::test
