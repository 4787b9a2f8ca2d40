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

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

TEST_CASE("a path that is not UTF-8 reads back from the resolved config") {
  const auto again = [](const Config& config) {
    return Config::parse(config.to_toml(), "/again.toml")->model.from;
  };
  CHECK(again(*Config::parse(minimal, "run.toml", Settings{"model.from=/caf\xe9/\xc3\xa9"})) ==
        "/caf\xe9/\xc3\xa9");
  CHECK(again(*Config::parse("model.from = 'old'\n" + minimal, "/caf\xe9/run.toml")) == "/caf\xe9/old");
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

/// What follows "the nearest here is", or else the whole refusal.
std::string nearest_here(const std::string& algorithm, const std::string& name) {
  const std::string text = refusal(minimal, {"algorithm.name=" + algorithm, "algorithm." + name + "=1"});
  const std::string lead = "the nearest here is ";
  const size_t at = text.find(lead);
  return at == std::string::npos ? text : text.substr(at + lead.size());
}

TEST_CASE("another library's name leads to what it means under the algorithm") {
  for (const char* algorithm : {"dqn", "sac", "td3", "tqc"})
    CHECK(nearest_here(algorithm, "n_steps") == R"("n_step")");
  for (const char* algorithm : {"ppo", "a2c"})
    CHECK(nearest_here(algorithm, "n_steps") == R"("fragment_steps")");
  CHECK(nearest_here("dqn", "rollout_fragment_length") == R"("fragment_steps")");

  CHECK(nearest_here("ppo", "ent_coef") == R"("entropy_weight")");
  CHECK_HAS(nearest_here("sac", "ent_coef"), R"("initial_temperature": the temperature is always tuned)");
  CHECK_HAS(nearest_here("sac", "alpha"), R"("initial_temperature": )");
  CHECK_HAS(nearest_here("dqn", "alpha"), R"(did you mean "replay.alpha"?)");

  CHECK(nearest_here("dqn", "train_batch_size") == R"("batch_size")");
  CHECK(nearest_here("appo", "train_batch_size") == R"("batch_steps")");
  CHECK_HAS(nearest_here("ppo", "train_batch_size"), R"("fragment_steps": set it to the batch)");

  CHECK(nearest_here("sac", "critic_lr") == R"("critic_learning_rate")");
  CHECK_HAS(nearest_here("iql", "critic_lr"), R"("learning_rate": one rate)");
  CHECK(nearest_here("tqc", "top_quantiles_to_drop_per_net") == R"("dropped_quantiles")");
}

TEST_CASE("another library's name comes with the conversion, where its value does not carry over") {
  CHECK(nearest_here("ppo", "vf_loss_coeff") == R"("value_weight")");
  CHECK(nearest_here("impala", "vf_loss_coeff") == R"("value_weight": set it to vf_loss_coeff / 2)");

  CHECK(nearest_here("dqn", "tau") == R"("target_tau")");
  CHECK_HAS(nearest_here("sac", "tau"), "1 - (1 - tau)^updates_per_step");
  CHECK_HAS(nearest_here("td3", "tau"), "1 - (1 - tau)^(updates_per_step / policy_delay)");
  CHECK(nearest_here("dqn", "target_update_interval") == R"("target_period")");
  CHECK_HAS(nearest_here("sac", "target_update_interval"), "env steps, not gradient steps");
  CHECK_HAS(nearest_here("iql", "target_network_update_freq"), "divide by the batch size");

  CHECK(nearest_here("ppo", "norm_reward") == R"("normalize_rewards")");
  CHECK_HAS(nearest_here("sac", "norm_reward"), "root mean square");

  CHECK_HAS(nearest_here("ppo", "log_std_init"), "log_std_init - ln((high - low) / 2)");
  CHECK_HAS(nearest_here("ppo", "num_minibatches"), "fragment_steps / num_minibatches");
  CHECK_HAS(nearest_here("ppo", "vf_clip_param"), "do not copy the value");
  CHECK_HAS(nearest_here("ppo", "n_envs"), "divide by workers.count");
  CHECK(nearest_here("ppo", "eval_freq") == R"("evaluation.every_env_steps": multiply by n_envs)");
  CHECK_HAS(nearest_here("dqn", "train_freq"), "gradient_steps / (train_freq * n_envs)");
  CHECK_HAS(nearest_here("dqn", "training_intensity"), "training_intensity / batch_size");
  CHECK_HAS(nearest_here("cql", "min_q_weight"), "min_q_weight / 2, with normalize_rewards = false");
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
  CHECK_HAS(refusal(minimal, {"algorithm.lr=1"}), "the nearest here is \"learning_rate\"");
  CHECK_HAS(refusal(minimal, {"total_timesteps=1"}), "the nearest here is \"stop.env_steps\"");
  CHECK_HAS(refusal(minimal, {"algorithm.use_sde=true"}), "unknown key \"algorithm.use_sde\"; `troupe list");
  CHECK(refusal(minimal, {"model.activation=swish"}).ends_with("not \"swish\""));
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

TEST_CASE(
    "paths in a file start from its folder, whatever their letters, and overrides from the current one") {
  const TempDir dir;
  const fs::path file = dir.path / "mes réglages" / "試行 1.toml";
  create_folder(file.parent_path());
  replace_file(file,
               "\xEF\xBB\xBF# Für später\r\nenv.id = 'CartPole-v1'\r\nalgorithm.name = 'BC'\r\n"
               "offline.path = ['données 1.npz', '../データ/b.npz', '/c.npz']\r\n");
  const auto paths = [&](const Settings& overrides) {
    return RunSpec::resolve(Config::load(fs::relative(file), overrides))->plan.offline.value().paths;
  };
  const fs::path folder = fs::canonical(dir.path);
  CHECK(paths({}) == Settings{folder / "mes réglages/données 1.npz", folder / "データ/b.npz", "/c.npz"});
  CHECK(paths({"offline.path=un été.npz"}) == Settings{fs::current_path() / "un été.npz"});
}

TEST_CASE("no dotted key is deep enough to overflow the stack") {
  const std::string key = repeated("a.", 7000) + "a";
  CHECK_HAS(refusal(repeated(key + " = [\n{", 60) + repeated("}]", 60)), "run.toml:1: tables nest deeper");
  CHECK_HAS(refusal("\n[" + repeated("'a,'.", 100'000) + "a]"), "run.toml:2: tables nest deeper");
  CHECK_HAS(refusal(minimal, {"a=[{" + key + " = 1}]"}), "tables nest deeper");
  // No string hides a key that follows it, and dots in strings and comments are no keys.
  for (const std::string text : {R"("\\")", R"("\"")", R"('\')", "\"\"", "'''\n#''''", R"("""a\"""""")"})
    CHECK_HAS(refusal(fmt::format("a = [{}, {{{} = 1}}]", text, key)), "tables nest deeper");
  CHECK(refusal(fmt::format("{0}# {1}\n[cluster]\n# '\n", minimal, key)) == "nothing was thrown");
  CHECK_HAS(refusal(fmt::format("{}gamma = '{}'", minimal, key)), "must be a number");
}

TEST_CASE("a long list that was typed over many lines reads back from the resolved config") {
  std::string points;
  for (int i = 0; i < 2000; ++i) points += fmt::format("[{}, 0.001],\n", 1000 * i);
  const std::string resolved =
      Config::parse(minimal + "learning_rate = [\n" + points + "]\n", "run.toml")->to_toml();
  CHECK(Config::parse(resolved, "again.toml")->to_toml() == resolved);
}

TEST_CASE("input past the limits is refused") {
  const TempDir dir;
  replace_file(dir.path / "big.toml", minimal + std::string(1'000'000, '\n'));
  CHECK_HAS(error_of<UsageError>([&] { Config::load(dir.path / "big.toml"); }),
            "larger than the limit of 1.0 MB");
  CHECK_HAS(error_of<UsageError>([&] { Config::load(dir.path / "none.toml"); }), "none.toml: No such file");
  CHECK_HAS(refusal(minimal, {"seed=" + std::string(1'000'000, '1')}), "larger than the limit of 1.0 MB");
  CHECK_HAS(refusal(repeated("a.", 8) + "a = 1\n"), "nest deeper than the limit of 8");
  CHECK_HAS(refusal(minimal, {repeated("a.", 8) + "a=1"}), "nest deeper than the limit of 8");
  CHECK_HAS(refusal("[" + std::string(999, 'a') + "]\nb = 1\n"),
            "run.toml:2: the key is longer than the limit");
  std::string keys;
  for (int i = 0; i <= 20'000; ++i) keys += fmt::format("k{} = 1\n", i);
  CHECK_HAS(refusal(keys), "more keys than the limit of 20000");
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

TEST_CASE("a resolved config has a version, and a complete one without it is version 1") {
  std::string resolved = make_spec({"env.id=CartPole-v1", "algorithm.name=ppo"})->config().to_toml();
  const std::string first_line = "config_version = 3\n";
  REQUIRE(resolved.starts_with(first_line));
  const auto old = Config::parse(resolved.erase(0, first_line.size()), "old.toml");
  CHECK(old->version == 1);
  CHECK(Config::parse(old->to_toml(), "again.toml")->version == 1);
  CHECK_HAS(error_of<UsageError>([&] { Config::parse("config_version = 4\n" + resolved, "new.toml"); }),
            "from 1 to 3, not 4");
}

TEST_CASE("what was derived is told from what was given, and follows the settings that it came from") {
  const Settings appo{"env.id=Catch-v0", "algorithm.name=appo", "model.activation=tanh"};
  const std::string resolved = make_spec(appo)->config().to_toml();
  const Spec again = RunSpec::parse(resolved);
  CHECK(again->config().to_toml() == resolved);
  CHECK(again->config().given("model.activation"));
  for (const char* key : {"model.backend", "model.conv_channels", "algorithm.max_policy_lag"})
    CHECK(!again->config().given(key));

  const Settings more{"workers.count=20", "workers.envs=8", "algorithm.fragment_steps=16"};
  CHECK(again->plan.max_policy_lag == 50);
  CHECK(RunSpec::parse(resolved, more)->plan.max_policy_lag == 160);
  CHECK(RunSpec::parse(resolved, more + Settings{"algorithm.max_policy_lag=50"})->plan.max_policy_lag == 50);
  CHECK(RunSpec::parse(resolved, {"model.custom=test:stateful", "model.conv_channels=[]",
                                  "model.conv_kernels=[]", "model.conv_strides=[]"})
            ->config()
            .model.backend == "torch");

  std::string edited = resolved;
  edited.replace(edited.find("max_policy_lag = 50"), 19, "max_policy_lag = 51");
  CHECK(RunSpec::parse(edited, more)->plan.max_policy_lag == 51);
  const std::string chosen = make_spec(appo + Settings{"algorithm.max_policy_lag=50"})->config().to_toml();
  CHECK(RunSpec::parse(chosen, more)->plan.max_policy_lag == 50);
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
  std::string many;
  for (int i = 0; i <= 1024; ++i) many += fmt::format("[policies.p{}]\n", i);
  CHECK_HAS(refusal(minimal + many), "more than 1024 policies");
}

}  // namespace
}  // namespace troupe::test
