// What a simulation service needs: kinds, control while it runs, drivers that outlive trainers, and nodes.

#include <thread>

#include <netinet/in.h>
#include <troupe/inference.hpp>
#include <troupe/node.hpp>

#include "actors/embedding/handover.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/rollout/served_sampler.hpp"
#include "core/support/process.hpp"
#include "tests/support/probe.hpp"

namespace troupe::test {
namespace {

constexpr double patience = 120;
const Settings hosted{"env.id=host", "env.observation={kind='box',size=1}",
                      "env.action={kind='discrete',n=2}", "workers.envs=1", "report.every_env_steps=1"};

void repeat_until(
    const std::function<bool()>& condition, const std::function<void()>& step = [] {},
    int line = __builtin_LINE()) {
  CAPTURE(line);
  for (const Stopwatch waited; !condition(); std::this_thread::yield()) {
    if (waited.seconds() > patience) FAIL("it never held");
    step();
  }
}

/// One step of an episode that never ends. Returns the action.
float tick(Driver& driver, Driver::Entity entity = 0) {
  driver.observe(entity, {std::array{0.5F}}, 1);
  return driver.act()[0].values[0];
}

void feed(Driver& driver, Trainer& trainer, const char* metric = "updates") {
  const double before = std::fmax(trainer.latest()[metric], 0);
  repeat_until([&] { return trainer.latest()[metric] > before + 10; }, [&] { tick(driver); });
}

Floats weights_in(const fs::path& run) {
  return values(open_saved_run(run, {}, {}, SavedRun::Use::policies).weights.policies[0], "parameters");
}

std::string free_address() {
  const Descriptor probe(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(::bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  ::getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
}

TEST_CASE("each kind of entity has its own spaces, policy and returns") {
  const TempDir dir;
  Trainer trainer(
      make_spec({"env.id=host", "algorithm.name=ppo", "workers.envs=1", "algorithm.fragment_steps=4",
                 "stop.env_steps=4",
                 "env.kinds.ant={observation={kind='box',size=1},action={kind='discrete',n=3},masked=true}",
                 "env.kinds.bee={observation={kind='box',size=2},action={kind='box',low=[5,5],high=6}}"}),
      {.folder = dir.path});
  Driver driver(trainer);
  const std::array<uint8_t, 3> last_only{0, 0, 1};
  const std::array one{0.0F};
  const std::array two{0.0F, 0.0F};
  CHECK_HAS(error_of([&] { driver.observe(1, {two}); }), "begin one with its kind");
  CHECK_HAS(error_of([&] { driver.begin(1, "cow", {two}); }), R"(the kinds are "ant", "bee")");
  CHECK_HAS(error_of([&] { driver.begin(1, "bee", {one}); }), "must have 8 bytes");
  for (int episode = 0; episode < 2; ++episode) {
    driver.begin(1, "bee", {two});
    driver.begin(2, "ant", {one, last_only});
    const auto actions = driver.act();
    CHECK((actions[0].values.size() == 2 && actions[0].values[1] >= 5 && actions[1].values[0] == 2));
    driver.observe(1, {two}, 3, Status::terminated);
    driver.observe(2, {one, last_only}, 5, Status::terminated);
  }
  driver.act();
  const Report last = trainer.wait().metrics;
  CHECK((last["bee/episode_return"] == 3 && last["ant/episode_return"] == 5 && last["episodes"] == 4));
  CHECK((std::isfinite(last["bee/policy_loss"]) && std::isfinite(last["ant/policy_loss"])));
}

TEST_CASE("greedy steps are not learnt from, and their episodes are reported apart") {
  const TempDir dir;
  Batch drawn;
  Trainer trainer(make_spec(make_config(hosted + Settings{"algorithm.name=test:probe", "stop.updates=1",
                                                          "env.flush_seconds=inf"}),
                            {[&](const Batch& steps, float) { drawn = steps; }}),
                  {.folder = dir.path});
  Driver driver(trainer);
  for (int step = 0; step < 6; ++step) {
    driver.observe(0, {std::array{static_cast<float>(step)}}, 1);
    driver.choose(0, step == 2 || step == 3 ? Driver::Actions::greedy : Driver::Actions::exploring);
    driver.act();
  }
  driver.observe(0, {std::array{6.0F}}, 1, Status::terminated);
  driver.act();
  const Report last = trainer.wait().metrics;
  CHECK((last["env_steps"] == 4 && last["episodes"] == 0 && last["greedy_episode_return"] == 6));
  CHECK(of_steps(drawn, column::observation) == Floats{0, 1, 4, 5});
  CHECK(values<uint8_t>(drawn, column::kind) == std::vector<uint8_t>{0, 0, 3, 0, 0, 1});
}

TEST_CASE("the steps of a driver that is destroyed are learnt from, or counted as dropped") {
  for (const bool other_stays : {false, true}) {
    const TempDir dir;
    Trainer trainer(make_spec(hosted + Settings{"algorithm.name=ppo", "env.flush_seconds=0.01"}),
                    {.folder = dir.path});
    std::optional<Driver> other;
    if (other_stays) other.emplace(trainer);
    {
      Driver driver(trainer);
      for (int i = 0; i < 4; ++i) tick(driver);
    }
    if (!other_stays) repeat_until([&] { return trainer.latest()["env_steps"] == 3; });
    const Report last = trainer.stop(patience).value().metrics;
    CHECK(last[other_stays ? "env_steps_dropped" : "env_steps"] == 3);
    CHECK(last["episodes_abandoned"] == 1);
  }
}

TEST_CASE("a driver that is told to wait drops nothing, however short its pieces") {
  const TempDir dir;
  Trainer trainer(make_spec(hosted + Settings{"algorithm.name=ppo", "algorithm.fragment_steps=8",
                                              "env.when_full=wait", "env.queue=1", "env.flush_seconds=1e-9"}),
                  {.folder = dir.path});
  Driver driver(trainer);
  for (int i = 0; i < 801; ++i) tick(driver);
  repeat_until([&] {
    return trainer.latest()["env_steps"] + std::fmax(trainer.latest()["env_steps_dropped"], 0) == 800;
  });
  CHECK(trainer.latest()["env_steps"] == 800);
}

TEST_CASE("a driver that sees few steps has the newest weights") {
  const TempDir dir;
  Trainer trainer(make_spec(hosted + Settings{"algorithm.name=a2c", "env.flush_seconds=inf"}),
                  {.folder = dir.path});
  Driver busy(trainer), idle(trainer);
  feed(busy, trainer);
  tick(idle);
  CHECK(idle.updates() >= 10);
}

TEST_CASE("a driver feeds the trainer that resumes its run") {
  const TempDir dir;
  const Settings settings = hosted + Settings{"algorithm.name=dqn", "algorithm.warmup_steps=10"};
  std::optional<Trainer> trainer(std::in_place, make_spec(settings), Trainer::Options{.folder = dir.path});
  Driver driver(*trainer);
  feed(driver, *trainer);
  trainer.reset();
  tick(driver);
  trainer.emplace(make_spec(settings), Trainer::Options{.folder = dir.path, .start = Start::resume});
  repeat_until([&] { return trainer->latest()["updates"] > 0; });
  feed(driver, *trainer);
}

TEST_CASE("a paused run learns nothing and holds up no driver, until it is resumed") {
  const TempDir dir;
  Trainer trainer(make_spec(hosted + Settings{"algorithm.name=a2c", "env.when_full=wait"}),
                  {.folder = dir.path});
  Driver driver(trainer);
  feed(driver, trainer);
  trainer.pause(patience);
  const Floats paused = weights_in(dir.path);
  for (int i = 0; i < 2000; ++i) tick(driver);
  trainer.change({"algorithm.gamma=0.5"}, patience);
  for (int i = 0; i < 2000; ++i) tick(driver);
  trainer.checkpoint(patience);
  CHECK(weights_in(dir.path) == paused);
  trainer.resume();
  feed(driver, trainer);
  CHECK(trainer.stop(patience).value().metrics["env_steps_dropped"] > 3000);
  CHECK(weights_in(dir.path) != paused);
}

TEST_CASE("the count of dropped steps stays in a paused handover, where a change cannot lose it") {
  const Spec spec = make_spec(hosted + Settings{"algorithm.name=a2c", "algorithm.fragment_steps=8"});
  Handover handover;
  handover.begin_run(spec, {.capacity = 1}, true);
  handover.set_paused(true);
  Fragment fragment;
  fragment.env_steps = 8;
  for (int i = 0; i < 4; ++i) handover.give(fragment, ServedSampler::signature(*spec), false);
  REQUIRE(!handover.take(0));
  handover.begin_run(spec, {.capacity = 1}, false);
  handover.set_paused(false);
  CHECK(handover.take(0).value().metrics["env_steps_dropped"] == 24);
}

TEST_CASE("a change takes effect, is recorded, and outlasts a restart; a wrong one changes nothing") {
  const TempDir dir;
  const Settings settings{"env.id=CartPole-v1", "algorithm.name=a2c", "algorithm.learning_rate=0.01",
                          "report.every_env_steps=100"};
  const auto rate_on_resuming = [&](const Settings& more) {
    const Trainer trainer(make_spec(settings + more), {.folder = dir.path, .start = Start::resume});
    return trainer.spec()->config().options().find("algorithm.learning_rate")->text();
  };
  {
    Trainer trainer(make_spec(settings), {.folder = dir.path});
    for (const auto& [setting, reason] :
         std::map<std::string, std::string>{{"algorithm.gamma=2", "from 0 to 1"},
                                            {"model.hidden=[8]", "cannot change"},
                                            {"algorithm.gama=1", "gamma"},
                                            {"gamma", "KEY=VALUE"}}) {
      const Settings wrong{"algorithm.learning_rate=0.5", setting};
      CHECK_HAS(error_of<UsageError>([&] { trainer.change(wrong, patience); }), reason);
    }
    CHECK(!fs::exists(dir.path / "changes.jsonl"));
    trainer.change({"algorithm.learning_rate=0.002"}, patience);
    repeat_until([&] { return trainer.latest()["learning_rate"] == doctest::Approx(0.002); });
    CHECK_HAS(read_text(dir.path / "changes.jsonl", 1000),
              R"("key":"algorithm.learning_rate","value":"0.002")");
    CHECK(trainer.stop(patience).value().error.empty());
    CHECK_HAS(error_of([&] { trainer.change({"algorithm.gamma=0.5"}, patience); }), "the run is over");
  }
  CHECK(rate_on_resuming({}) == "0.002");
  CHECK(rate_on_resuming({"algorithm.learning_rate=0.03"}) == "0.03");
}

TEST_CASE("a setting that the saved state depends on cannot change") {
  const TempDir dir;
  Trainer trainer(make_spec({"env.id=Pendulum-v1", "algorithm.name=xqc"}), {.folder = dir.path});
  CHECK_HAS(error_of<UsageError>([&] { trainer.change({"algorithm.largest_return=10"}, patience); }),
            "cannot change");
  CHECK(trainer.stop(patience).value().error.empty());
}

TEST_CASE("weights are loaded into a run, exported from it, and played by a driver that only acts") {
  const TempDir teacher, dir, unlike;
  const Settings cartpole{"env.id=CartPole-v1", "algorithm.name=ppo"};
  train(make_spec(cartpole + Settings{"seed=5", "stop.env_steps=20000"}), teacher.path);
  train(make_spec(cartpole + Settings{"model.hidden=[8]", "stop.updates=1"}), unlike.path);
  Trainer trainer(make_spec(cartpole), {.folder = dir.path});
  trainer.pause(patience);
  CHECK_HAS(error_of<UsageError>([&] { trainer.load_weights(unlike.path, patience); }),
            "cannot take the weights");
  Driver driver(dir.path);
  trainer.load_weights(teacher.path, patience);
  CHECK(weights_in(dir.path) == weights_in(teacher.path));

  trainer.export_policy(dir.path / "policy.safetensors", patience);
  const inference::Server server(dir.path / "policy.safetensors");
  inference::Caller caller(server);
  CHECK_HAS(error_of<UsageError>([&] { driver.load_weights(unlike.path); }), "another model");
  driver.load_weights(teacher.path);
  Rng rng(1);
  Floats served(50), played;
  for (float& action : served) {
    const std::array seen{rng.normal(), rng.normal(), rng.normal() / 10, rng.normal()};
    caller.act(seen, {&action, 1});
    driver.observe(0, {seen});
    played.push_back(driver.act()[0].values[0]);
  }
  CHECK(played == served);
  CHECK(std::ranges::count(played, 1) % 50 != 0);
}

const Settings two_kinds{"env.id=host",
                         "algorithm.name=a2c",
                         "workers.envs=1",
                         "report.every_env_steps=1",
                         "env.kinds.a={observation={kind='box',size=1},action={kind='discrete',n=2}}",
                         "env.kinds.b={observation={kind='box',size=1},action={kind='discrete',n=2}}"};

TEST_CASE("a pause outlasts a restart") {
  const TempDir dir;
  const Settings settings = hosted + Settings{"algorithm.name=a2c"};
  Trainer(make_spec(settings), {.folder = dir.path}).pause(patience);
  const Floats paused = weights_in(dir.path);
  {
    Trainer trainer(make_spec(settings), {.folder = dir.path, .start = Start::resume});
    Driver driver(trainer);
    for (int i = 0; i < 5000; ++i) tick(driver);
    trainer.checkpoint(patience);
    CHECK(weights_in(dir.path) == paused);
    trainer.resume();
  }
  Trainer trainer(make_spec(settings), {.folder = dir.path, .start = Start::resume});
  Driver driver(trainer);
  feed(driver, trainer);
}

TEST_CASE("a host's resume keeps the settings that it does not repeat, the environment's too") {
  const TempDir dir;
  const Settings short_config{"env.id=Pendulum-v1", "algorithm.name=ppo", "algorithm.learning_rate=0"};
  const Settings more{"env.args.g=0", "evaluation.episodes=2", "stop.updates=1",
                      "model.normalize_observations=false"};
  const double first = train(make_spec(short_config + more), dir.path).result.metrics["evaluation_return"];
  const Run resumed = train(make_spec(short_config + Settings{"stop.updates=2"}), dir.path, Start::resume);
  CHECK(resumed.result.metrics["evaluation_return"] == first);
}

TEST_CASE("a change is for every policy, or for the one that it names") {
  const TempDir dir;
  const Settings settings = two_kinds + Settings{"policies.a.algorithm.gamma=0.5"};
  const auto gammas = [](const Trainer& trainer) {
    return Settings{trainer.spec()->config(0).text_of("algorithm.gamma").value(),
                    trainer.spec()->config(1).text_of("algorithm.gamma").value()};
  };
  {
    Trainer trainer(make_spec(settings), {.folder = dir.path});
    trainer.change({"algorithm.gamma=0.6"}, patience);
    CHECK(gammas(trainer) == Settings{"0.6", "0.6"});
    trainer.change({"policies.b.algorithm.gamma=0.7"}, patience);
    CHECK(gammas(trainer) == Settings{"0.6", "0.7"});
    trainer.change({"policies.b.algorithm.gamma=0.9", "algorithm.gamma=0.8"}, patience);
    CHECK(gammas(trainer) == Settings{"0.8", "0.9"});
    for (const char* wrong :
         {"policies.b.algorithm.gamma=2", "policies.c.algorithm.gamma=1", "policies.b.model.hidden=[1]"})
      CHECK_THROWS_AS(trainer.change({wrong}, patience), UsageError);
  }
  CHECK(gammas(Trainer(make_spec(settings), {.folder = dir.path, .start = Start::resume})) ==
        Settings{"0.8", "0.9"});
}

TEST_CASE(
    "an export saves no checkpoint, and loads back; so does a checkpoint with a kind that had no data") {
  const TempDir dir;
  const fs::path file = dir.path / "a.safetensors", first = dir.path / "checkpoints/000001";
  Trainer trainer(make_spec(two_kinds + Settings{"checkpoint.keep=9", "checkpoint.every_seconds=inf"}),
                  {.folder = dir.path});
  Driver driver(trainer);
  driver.begin(0, "a", {std::array{0.5F}});
  driver.act();
  feed(driver, trainer);
  trainer.pause(patience);
  for (int i = 0; i < 3; ++i) trainer.export_policy(file, patience, "a");
  CHECK(std::distance(fs::directory_iterator(dir.path / "checkpoints"), {}) == 1);
  const auto acting = [&](const fs::path& run) {
    Floats weights = weights_in(run);
    weights.resize(trainer.spec()->policies[0].model.acting_size());
    return weights;
  };
  const Floats exported = acting(dir.path);

  trainer.resume();
  repeat_until([&] { return trainer.checkpoint(patience), acting(dir.path) != exported; },
               [&] { feed(driver, trainer); });
  trainer.pause(patience);
  trainer.load_weights(file, patience);
  CHECK(acting(dir.path) == exported);
  trainer.load_weights(first, patience);
  CHECK(weights_in(dir.path) == weights_in(first));
}

TEST_CASE("a driver that outruns its learner is told, and so is the log") {
  const TempDir dir;
  std::atomic<bool> told = false;
  const auto listen = [&](Severity, const std::string& text) {
    told = told || text.find("of the drivers' steps were dropped") != std::string::npos;
  };
  Trainer trainer(make_spec(hosted + Settings{"algorithm.name=ppo", "algorithm.epochs=200", "env.queue=1"}),
                  {.folder = dir.path, .log = listen});
  Driver driver(trainer);
  repeat_until([&] { return told.load(); }, [&] { tick(driver); });
  CHECK(driver.dropped() > 0);
}

TEST_CASE("a worker node in the host takes changes from the coordinator, and outlasts it") {
  const TempDir dir;
  replace_file(dir.path / "secret", "a secret that only the tests know");
  const Spec spec = make_spec(
      hosted + Settings{"algorithm.name=dqn", "algorithm.epsilon=1", "algorithm.warmup_steps=10",
                        "workers.sample_async=true", "cluster.secret_file=" + (dir.path / "secret").string(),
                        fmt::format("nodes=[{{name='head', address='{}', roles=['coordinator', 'learner']}}]",
                                    free_address())});
  const Trainer::Options options{.folder = dir.path / "run", .start = Start::resume};
  std::optional<ClusterNode> head(std::in_place, spec, "head", options);
  ClusterNode server(spec, "server", {}), quiet(spec, "quiet", {});
  CHECK_HAS(error_of<UsageError>([&] { Driver{*head}; }), "the role \"worker\"");
  CHECK_HAS(error_of<UsageError>([&] { server.pause(patience); }), "only the coordinator's node");
  Driver driver(server), idle(quiet);
  feed(driver, *head);
  repeat_until([&] { return idle.updates() >= 10; }, [&] { idle.act(); });

  head->change({"algorithm.epsilon=0.25"}, patience);
  repeat_until([&] { return head->latest()["epsilon"] == 0.25; }, [&] { tick(driver); });
  head.reset();
  for (int i = 0; i < 1000; ++i) tick(driver);
  Driver late(options.folder);
  tick(late);
  late.join(quiet);

  head.emplace(spec, "head", options);
  repeat_until([&] { return head->latest()["updates"] > 0; }, [&] { tick(late); });
  feed(late, *head);
  feed(driver, *head);
  CHECK(head->latest()["epsilon"] == 0.25);
  late.observe(0, {std::array{0.0F}}, 9, Status::terminated);
  repeat_until([&] { return head->latest()["greedy_episode_return"] >= 9; }, [&] { tick(late, 1); });
  CHECK_HAS(error_of<UsageError>([&] { head->change({"stop.no_improvement=5"}, patience); }),
            "needs [evaluation]");
  head->change({"stop.env_steps=1"}, patience);
  CHECK(head->wait().stopped_by == "env_steps");
  CHECK(server.stop(patience).value().error.empty());
}

TEST_CASE("a config that is built in code is checked as a file is") {
  const auto refusal = [](const std::function<void(Config&)>& spoil) {
    auto config = std::make_unique<Config>("ppo", "CartPole-v1");
    spoil(*config);
    return error_of<UsageError>([&] { RunSpec::resolve(std::move(config)); });
  };
  CHECK(refusal([](Config& config) { config.workers.envs = 3; }) == "nothing was thrown");
  CHECK_HAS(refusal([](Config& config) { config.workers.envs = 0; }), "workers.envs");
  CHECK_HAS(refusal([](Config& config) { config.model.activation = "mish"; }), "model.activation");
  CHECK_HAS(refusal([](Config& config) { config.checkpoint.every_seconds = NAN; }),
            "checkpoint.every_seconds");
  CHECK_HAS(refusal([](Config& config) { config.league.size = 3; }), "has an effect only with");
  CHECK_HAS(error_of<UsageError>([] { RunSpec::resolve(std::make_unique<Config>("pop", "CartPole-v1")); }),
            "no algorithm \"pop\"");
}

}  // namespace
}  // namespace troupe::test
