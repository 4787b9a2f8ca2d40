#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const std::string minimal = "[env]\nid = \"CartPole-v1\"\n[algorithm]\nname = \"ppo\"\n";

std::string refusal(const std::string& text, const Settings& overrides = {}) {
  return error_of<UsageError>([&] { RunSpec::resolve(Config::parse(text, "run.toml", overrides)); });
}

std::string setting(const Config& config, const std::string& key) {
  return config.options().find(key)->text();
}

TEST_CASE("an unknown key gives its line and the nearest valid one") {
  CHECK(refusal(minimal + "gama = 0.9\n") ==
        R"(run.toml:5: unknown key "algorithm.gama"; did you mean "gamma"?)");
  CHECK(refusal(minimal + "[model]\ngamma = 0.9\n") ==
        R"(run.toml:6: unknown key "model.gamma"; did you mean "algorithm.gamma"?)");
  CHECK(refusal(minimal + "[evalution]\n") ==
        R"(run.toml:5: unknown table "evalution"; did you mean "evaluation"?)");
  CHECK_HAS(refusal(minimal, {"worker.count=2"}),
            R"(--set worker.count=2: unknown key "worker.count"; did you mean "workers.count"?)");
  CHECK_HAS(refusal(minimal, {"env.args.mass=2"}), "env.args.mass=2: ");
}

TEST_CASE("a key that would be ignored is refused") {
  CHECK_HAS(refusal(minimal + "n_step = 3\n"), R"(run.toml:5: "algorithm.n_step" would be ignored by ppo)");
  CHECK_HAS(refusal(minimal + "[replay]\nalpha = 0.5\n", {"algorithm.name=dqn"}),
            R"(run.toml:6: "replay.alpha" has an effect only with replay.selector = "prioritized")");
}

TEST_CASE("a value of the wrong type or range says what is wanted") {
  CHECK(refusal(minimal + "gamma = 1.5\n") ==
        R"(run.toml:5: "algorithm.gamma" must be a number from 0 to 1, not 1.5)");
  CHECK_HAS(refusal(minimal + "gamma = nan\n"), "not nan");
  CHECK_HAS(refusal(minimal + "gamma = \"0.9\"\n"), "not \"0.9\"");
  CHECK_HAS(refusal(minimal + "epochs = 2.5\n"), "must be a whole number from 1 to 1000, not 2.5");
  CHECK_HAS(refusal(minimal + "epochs = -1\n"), "not -1");
  CHECK_HAS(refusal(minimal + "epochs = {}\n"), "not a table");
  CHECK_HAS(refusal(minimal + "learning_rate = [[10, 0.1], [5, 0.0]]\n"), "with rising steps");
  CHECK_HAS(refusal(minimal + "[model]\nhidden = 64\n"), "must be a list of whole numbers");
  CHECK_HAS(refusal(minimal + "[model]\nactivation = \"rellu\"\n"), "did you mean \"relu\"?");
  CHECK_HAS(refusal(minimal, {"env.id=CartPole-v0"}), "did you mean \"CartPole-v1\"?");
  CHECK_HAS(refusal(minimal, {"seed"}), "write it as key=value");
}

TEST_CASE("what is required, or cannot work together, is refused by line") {
  CHECK_HAS(refusal("[env]\nid = \"CartPole-v1\"\n"), "\"algorithm.name\" is missing");
  CHECK_HAS(refusal("[env]\n\nname = \"CartPole-v1\"\n"), "run.toml:3: \"env.id\" is missing");
  CHECK_HAS(refusal("[env]\nid = CartPole\n"), "run.toml:2: this is not valid TOML");
  CHECK_HAS(refusal("[env]\nid = \"Pendulum-v1\"\n[algorithm]\nname = \"dqn\"\n"),
            "run.toml:4: dqn needs a Discrete action");
  CHECK_HAS(refusal(minimal, {"algorithm.name=dqn", "replay.shards=2"}),
            "a synchronous run has one replay shard");
  CHECK_HAS(refusal(minimal, {"env.args.initial_state=[1, 2]"}), "must be a list of 4 numbers, not [1, 2]");
}

TEST_CASE("configs work as people save and type them") {
  const auto config = Config::parse(
      "\xEF\xBB\xBF[env]\r\nid = \"cartpole-v1\"\r\nargs = {}\r\n[algorithm]\r\nname = \"PPO\"\r\ngamma = "
      "1\r\n"
      "[stop]\r\nenv_steps = 1e6",
      "run.toml", Settings{"model.activation = ReLU", "model.hidden=[3, 5]", "seed=7", "seed=8"});
  CHECK(config->env.id == "CartPole-v1");
  CHECK(config->algorithm_name == "ppo");
  CHECK(setting(*config, "algorithm.gamma") == "1.0");
  CHECK(config->stop.env_steps == 1'000'000);
  CHECK(config->model.activation == "relu");
  CHECK(config->model.hidden == std::vector<size_t>{3, 5});
  CHECK(config->seed == 8);
  CHECK(!config->evaluation.enabled);
  CHECK(Config::parse(minimal + "[evaluation]\n", "run.toml")->evaluation.enabled);
}

TEST_CASE("input past the limits is refused") {
  const TempDir dir;
  replace_file(dir.path / "big.toml", minimal + std::string(1'000'000, '\n'));
  CHECK_HAS(error_of<UsageError>([&] { Config::load(dir.path / "big.toml"); }),
            "larger than the limit of 1.0 MB");
  CHECK_HAS(error_of<UsageError>([&] { Config::load(dir.path / "none.toml"); }), "none.toml: No such file");
  std::string dotted = "a";
  for (int i = 0; i < 7000; ++i) dotted += ".a";
  CHECK_HAS(refusal(dotted + " = 1\n"), "nest deeper than the limit");
  CHECK_HAS(refusal(dotted + "." + dotted + " = 1\n"), "longer than the limit");
  CHECK_HAS(refusal("a = " + std::string(5000, '[')), "not valid TOML");
  CHECK_HAS(refusal(std::string("\xff\xfe[\0", 4)), "UTF-16");
}

TEST_CASE("the resolved config reads back as itself") {
  const std::string text =
      minimal +
      "learning_rate = [[0, 3e-4], [100_000, 0.0]]\nmax_gradient_norm = inf\n[evaluation]\n"
      "[[nodes]]\nname = \"head\"\nroles = [\"learner\"]\n";
  const std::string resolved = RunSpec::resolve(Config::parse(text, "run.toml"))->config().to_toml();
  CHECK_HAS(resolved, "learning_rate = [[0, 0.0003], [100000, 0.0]]");
  CHECK_HAS(resolved, "backend = \"fused\"");
  CHECK_HAS(resolved, "time_limit = 500");
  CHECK_HAS(resolved, "[[nodes]]");
  CHECK(RunSpec::resolve(Config::parse(resolved, "again.toml"))->config().to_toml() == resolved);
}

TEST_CASE("a schedule is linear between its points and level outside them") {
  const Schedule schedule({{100, 1}, {200, 3}, {400, 0}});
  CHECK(schedule.at(0) == 1);
  CHECK(schedule.at(150) == 2);
  CHECK(schedule.at(300) == 1.5);
  CHECK(schedule.at(5'000'000'000) == 0);
}

TEST_CASE("agents get separate, shared or frozen policies") {
  const Settings copies{"env.copies=3"};
  const auto spec = RunSpec::resolve(Config::parse(
      minimal + "[policies.pair]\nagents = [\"agent_0\", \"agent_2\"]\nfrozen = true\n", "run.toml", copies));
  CHECK(spec->policy_of_agent == std::vector<size_t>{0, 1, 0});
  CHECK(spec->policies[0].frozen);
  CHECK(spec->policies[1].name == "agent_1");
  CHECK_HAS(refusal(minimal + "[policies.a]\nagents = \"agent_7\"\n", copies),
            "run.toml:6: CartPole-v1 has no agent \"agent_7\"");
  CHECK_HAS(refusal(minimal + "[policies.a]\nagents = \"*\"\n[policies.b]\nagents = \"agent_1\"\n", copies),
            "already plays");
  CHECK_HAS(refusal(minimal + "[policies.a]\nagents = \"*\"\nfrozen = true\n", copies), "nothing to train");
  CHECK_HAS(refusal(minimal + "[policies.\"a/b\"]\nagents = \"*\"\n", copies), "only letters");
}

}  // namespace
}  // namespace troupe::test
