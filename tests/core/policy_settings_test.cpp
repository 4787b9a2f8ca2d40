#include <cmath>
#include <set>

#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings two{"env.id=CartPole-v1", "env.copies=2", "workers.envs=1"};

TEST_CASE("a policy's own settings reach its model, its optimiser, its replay and its normaliser") {
  const Settings own{"algorithm.name=dqn",
                     "algorithm.warmup_steps=0",
                     "algorithm.fragment_steps=4",
                     "algorithm.n_step=1",
                     "algorithm.gamma=0.9",
                     "algorithm.learning_rate=0.01",
                     "policies.agent_0.algorithm={ gamma = 0.5, batch_size = 7 }",
                     "policies.agent_0.algorithm.learning_rate=0.5",
                     "policies.agent_0.model.hidden=[3]",
                     "policies.agent_0.model.normalize_observations=false"};
  const Spec given = make_spec(two + own);
  for (const Spec& spec : {given, RunSpec::parse(given->config().to_toml())}) {
    CHECK(spec->policies[0].model.tensor("q.0.weight").shape == Shape{3, 4});
    CHECK(spec->policies[1].model.tensor("q.1.weight").shape == Shape{64, 64});
    Loop loop(spec);
    const Draw draw = next_draws(loop).back();
    CHECK(values(draw.data[0], column::discount) == Floats(7, 0.5F));
    CHECK(values(draw.data[1], column::discount) == Floats(128, 0.9F));
    loop.learn(draw);
    const Metrics metrics = loop.path.take_metrics();
    CHECK(metrics["agent_0/learning_rate"] == 0.5);
    CHECK(metrics["agent_1/learning_rate"] == 0.01);
    CHECK(loop.path.weights().policies[0].section("filter").empty());
    CHECK(!loop.path.weights().policies[1].section("filter").empty());
  }
}

TEST_CASE("one policy may have an LSTM and more epochs than another") {
  Loop loop(
      make_spec(two + Settings{"algorithm.name=ppo", "algorithm.epochs=1", "algorithm.fragment_steps=64",
                               "policies.agent_1.model.lstm=4", "policies.agent_1.algorithm.epochs=3"}));
  const Draw draw = next_draws(loop).back();
  CHECK(draw.data[0].find(column::state));
  CHECK(!draw.data[1].find(column::state));
  CHECK(loop.learn(draw).clock.updates == 3);
}

TEST_CASE("the allowed lag follows the policy that makes the most updates") {
  const auto lag = [](const char* setting) {
    return make_spec(two + Settings{"algorithm.name=appo", setting})->plan.max_policy_lag;
  };
  CHECK(lag("policies.agent_0.algorithm.epochs=40") == lag("algorithm.epochs=40"));
}

TEST_CASE("a policy's wrong setting is refused at its line") {
  const auto refusal = [](const std::string& table, const std::string& line) {
    return error_of<UsageError>([&] {
      RunSpec::parse(fmt::format("algorithm.name = 'ppo'\n[policies.agent_0.{}]\n{}", table, line), two);
    });
  };
  CHECK_HAS(refusal("algorithm", "gamma = 2"),
            "config:3: \"policies.agent_0.algorithm.gamma\" must be a number from 0 to 1");
  CHECK_HAS(refusal("algorithm", "gama = 1"),
            "config:3: unknown key \"algorithm.gama\"; did you mean \"gamma\"");
  CHECK_HAS(refusal("algorithm", "fragment_steps = 5"),
            "config:3: \"algorithm.fragment_steps\" is the same for every policy");
  CHECK_HAS(refusal("algorithm", "name = 'dqn'"), "the same for every policy");
  CHECK_HAS(refusal("model", "sequence_length = 5"),
            "config:3: \"model.sequence_length\" has an effect only with");
  CHECK_HAS(refusal("model", "initial_log_std = 1"),
            "config:3: \"model.initial_log_std\" has no effect on Discrete(2)");
  CHECK_HAS(refusal("model", "conv_channels = [3]"), "lists of one length");
}

}  // namespace
}  // namespace troupe::test
