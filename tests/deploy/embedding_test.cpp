// A trainer inside somebody else's program.

#include <atomic>
#include <csignal>
#include <future>
#include <latch>
#include <set>

#include <caf/all.hpp>
#include <fcntl.h>
#include <troupe/actors.hpp>
#include <troupe/trainer.hpp>
#include <unistd.h>

#include "core/support/process.hpp"
#include "tests/support/probe.hpp"

namespace troupe::test {
namespace {

constexpr double patience = 120;
const auto too_late = caf::after(std::chrono::minutes(2)) >> [] { FAIL("nothing came"); };

const Settings hosted{
    "env.id=host",    "env.observation={kind='box',size=1}", "env.action={kind='discrete',n=2}",
    "workers.envs=1", "algorithm.name=test:probe",           "env.flush_seconds=inf"};

struct HostSystem {
  caf::actor_system_config config;
  caf::actor_system system{config};
};

Spec hosted_spec(const Probe& probe, const Settings& settings) {
  return make_spec(make_config(hosted + settings), probe);
}

void wait_until(const std::function<bool()>& condition) {
  for (const Stopwatch waited; !condition(); std::this_thread::yield()) REQUIRE(waited.seconds() < patience);
}

TEST_CASE("in the host's actor system, a slow subscriber gets the newest and holds nobody up") {
  HostSystem host;
  const TempDir dir;
  const caf::scoped_actor subscriber(host.system);
  Trainer trainer(make_spec(noise(1, Space::discrete(2)), Probe(),
                            {"report.every_env_steps=4", "weights.wait_seconds=inf"}),
                  {.folder = dir.path, .system = &host.system});
  trainer.subscribe(caf::actor(subscriber));
  wait_until([&] { return subscriber->has_next_message(); });
  const double subscribed_at = std::fmax(trainer.latest()["updates"], 0);
  wait_until([&] { return trainer.latest()["updates"] >= subscribed_at + 1000; });
  std::vector<double> weights, reports;
  while (weights.size() < 2 || reports.size() < 2) {
    subscriber->receive(
        [&](const Weights& given) { weights.push_back(given.policies[0].view<float>("parameters")[0]); },
        [&](const Reported& given) { reports.push_back(given.metrics.at("updates")); }, too_late);
  }
  CHECK(weights[1] >= subscribed_at + 990);
  CHECK(reports[1] >= subscribed_at + 990);
  CHECK(trainer.stop(patience).value().stopped_by == "signal");
}

TEST_CASE("a subscriber is sent the weights of the last round") {
  HostSystem host;
  const TempDir dir;
  const caf::scoped_actor subscriber(host.system);
  std::latch subscribed(1);
  const Probe probe{[&](const Batch& /*steps*/, float /*updates*/) {
    subscribed.wait();
    // A learner that outlasts its slice hears of the stop before it publishes.
    std::this_thread::sleep_for(std::chrono::duration<double>(2 * slice_seconds));
  }};
  Trainer trainer(make_spec(noise(1, Space::discrete(2)), probe, {"stop.env_steps=400"}),
                  {.folder = dir.path, .system = &host.system});
  trainer.subscribe(caf::actor(subscriber));
  subscribed.count_down();
  const double updates = trainer.wait_for(patience).value().metrics["updates"];
  for (double newest = 0; newest < updates;) {
    subscriber->receive(
        [&](const Weights& given) { newest = given.policies[0].view<float>("parameters")[0]; },
        [](const Reported& /*report*/) {}, too_late);
  }
}

TEST_CASE("a host can spawn a worker of its own and take its fragments") {
  HostSystem host;
  const caf::scoped_actor self(host.system);
  const Spec spec = make_spec(
      {"env.id=CartPole-v1", "algorithm.name=a2c", "workers.envs=3", "algorithm.fragment_steps=16"});
  const WorkerActor worker =
      spawn_rollout_worker(host.system, {spec}, {}, caf::actor_cast<ReplayActor>(caf::actor(self)), {});
  self->send(worker, Sample{{.ticket = 9}, UpdatePath(*spec, {}, 0).publish()});
  self->receive(
      [](const Fragment& fragment) { CHECK((fragment.credit.ticket == 9 && fragment.env_steps == 48)); },
      too_late);
  self->send_exit(worker, caf::exit_reason::user_shutdown);
}

TEST_CASE("a checkpoint on request has all the steps before it, and a failure comes back to the caller") {
  const TempDir dir;
  Trainer trainer(make_spec(noise(1, Space::discrete(2)), Probe(), {"report.every_env_steps=4"}),
                  {.folder = dir.path});
  for (int i = 0; i < 2; ++i) {
    const double before = std::fmax(trainer.latest()["env_steps"], 0);
    wait_until([&] { return trainer.latest()["env_steps"] > before; });
    const double steps = trainer.latest()["env_steps"];
    trainer.checkpoint(patience);
    CHECK(CheckpointStore(dir.path).newest_whole(Load::weights).checkpoint.value().tally.env_steps >= steps);
  }
  fs::remove_all(dir.path / "checkpoints");
  replace_file(dir.path / "checkpoints", "in the way");
  CHECK_HAS(error_of([&] { trainer.checkpoint(patience); }),
            "no checkpoint was saved: cannot create the folder");
  CHECK_HAS(error_of([&] { trainer.change({"report.every_env_steps=8"}, patience); }), "nothing was changed");
  CHECK(!trainer.wait_for(0));
  HostSystem host;
  CHECK_HAS(error_of([&] { trainer.subscribe(caf::actor(caf::scoped_actor(host.system))); }),
            "of the system that the trainer was given");
}

TEST_CASE("a stop keeps its deadline even if the learner is stuck, and the host hears no more") {
  HostSystem host;
  const TempDir dir;
  std::promise<void> stuck, release;
  std::atomic<int> heard = 0;
  const Probe probe{[&, released = release.get_future().share()](const Batch&, float updates) {
    if (updates == 0) stuck.set_value(), released.wait();
  }};
  {
    Trainer trainer(
        make_spec(noise(1, Space::discrete(2)), probe, {}),
        {.folder = dir.path, .on_report = [&](const Report&) { ++heard; }, .system = &host.system});
    stuck.get_future().wait();
    CHECK(!trainer.stop(0.05));
  }
  release.set_value();
  host.system.await_all_actors_done();
  CHECK(fs::exists(dir.path / "result.json"));
  CHECK(heard == 0);
}

TEST_CASE("a thread budget is kept, and changes no weight") {
  const auto run = [](size_t budget, caf::actor_system* system = nullptr) {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    Script script = noise(2, Space::discrete(2));
    script.play = [&, play = script.play](const Moment& m) {
      play(m);
      const std::scoped_lock lock(mutex);
      threads.insert(std::this_thread::get_id());
    };
    const TempDir dir;
    const std::string hash = Trainer(make_spec(script, {"algorithm.name=ppo", "workers.count=6",
                                                        "learners.count=2", "stop.env_steps=3000"}),
                                     {.folder = dir.path, .system = system, .threads = budget})
                                 .wait()
                                 .weights_hash;
    return std::pair(threads.size(), hash);
  };
  const auto [all, hash] = run(0);
  CHECK(all == 6);
  CHECK((run(1) == std::pair(size_t{1}, hash)));
  CHECK(run(3).first <= 3);
  HostSystem host;
  CHECK_HAS(error_of<UsageError>([&] { run(3, &host.system); }), "needs 10 threads, and its budget is 3");
}

TEST_CASE("the library prints nothing, opens no socket and leaves signals alone, even when a run fails") {
  const auto surroundings = [] {
    std::string text;
    for (const int signal : {SIGINT, SIGTERM, SIGPIPE, SIGCHLD, SIGSEGV}) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      text += fmt::format("{} ", reinterpret_cast<void*>(action.sa_handler));
    }
    for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      if (fs::read_symlink(entry, closed).string().starts_with("socket:")) text += entry.path().string();
    }
    return text;
  };
  const TempDir dir;
  std::fflush(nullptr);
  const Descriptor printed(::open((dir.path / "printed").c_str(), O_WRONLY | O_CREAT, 0600));
  const std::array originals{Descriptor(::dup(1)), Descriptor(::dup(2))};
  for (const int stream : {1, 2}) ::dup2(printed.get(), stream);
  const std::string before = surroundings();
  std::string during;
  const Script script{
      .play = [](const Moment& m) { m.time == 10 ? throw std::runtime_error("broken") : void(); }};
  const Result result = train(make_spec(script, Probe{[&](const Batch&, float) { during = surroundings(); }},
                                        {"workers.max_restarts=1"}))
                            .result;
  std::fflush(nullptr);
  for (const int stream : {1, 2}) ::dup2(originals[static_cast<size_t>(stream - 1)].get(), stream);
  CHECK_HAS(result.error, "broken");
  CHECK(during == before);
  CHECK(read_text(dir.path / "printed", 1000).empty());
}

TEST_CASE("an environment can be a closure over the host's own state") {
  struct Reading final : Env {
    explicit Reading(const float& source) : source(source) {}
    EnvSpec spec() const override { return {{Script::agent()}, 1}; }
    void reset(Rng& /*rng*/, std::span<Agent> /*agents*/) override {}
    void step(Rng& /*rng*/, std::span<Agent> agents) override { agents[0].reward = source; }
    const float& source;
  };
  static const float price = 7;
  register_env("test:reading", "", [] { return std::make_unique<Reading>(price); });
  CHECK(train(RunSpec::parse("env.id = 'test:reading'", {"algorithm.name=a2c", "stop.updates=1"}))
            .result.metrics["episode_return"] == 7);
}

TEST_CASE("a driver's entities come and go") {
  const TempDir dir;
  Batch drawn;
  Trainer trainer(hosted_spec({[&](const Batch& steps, float) { drawn = steps; }}, {"stop.updates=1"}),
                  {.folder = dir.path});
  Driver driver(trainer);
  const auto see = [&](Driver::Entity entity, float x, float reward = 0, Status status = Status::acting) {
    driver.observe(entity, {std::array{x}}, reward, status);
  };
  see(5, 10);
  see(6, 20);
  see(7, 30);
  CHECK_HAS(error_of([&] { see(5, 0); }), "entity 5 is still waiting for an action");
  CHECK_HAS(error_of([&] { see(8, NAN); }), "entity 8: the observation has nan");
  CHECK_HAS(error_of([&] { see(8, 0, 0, Status::terminated); }), "entity 8 has no episode to end");
  CHECK_HAS(error_of([&] { driver.observe(8, {std::array{1.0F, 2.0F}}); }), "must have 4 bytes");
  driver.remove(6);
  const auto actions = driver.act();
  CHECK((actions.size() == 2 && actions[0].entity == 5 && actions[1].entity == 7));
  see(5, 11, 1);
  see(7, 31, 2, Status::terminated);
  see(7, 40);
  driver.act();
  driver.remove(5);
  see(7, 41, 3);
  driver.act();
  see(7, 42, 4, Status::truncated);
  CHECK(driver.act().empty());

  const Report last = trainer.wait().metrics;
  CHECK((last["episodes"] == 2 && last["episode_return"] == 4.5 && last["episodes_abandoned"] == 2));
  CHECK(values(drawn, column::observation) == Floats{10, 11, 30, 31, 40, 41, 42});
  CHECK(of_steps(drawn, column::reward) == Floats{1, 2, 3, 4});
  CHECK(values<uint8_t>(drawn, column::kind) == std::vector<uint8_t>{0, 2, 0, 1, 0, 0, 2});
  see(9, 0);
  CHECK(driver.act().size() == 1);

  // What it goes on to play is no part of the next run from the same spec.
  for (int i = 0; i < 8; ++i) see(9, 0), driver.act();
  CHECK(driver.queued() == 2);
  const TempDir other;
  Trainer next(trainer.spec(), {.folder = other.path});
  CHECK(Driver(next).queued() == 0);
  CHECK(next.stop(patience).value().metrics["env_steps"] == 0);
}

TEST_CASE("when the learner is behind, a driver drops what it is told to, or waits") {
  for (const auto& [choice, expected] : std::map<std::string, Floats>{
           {"drop_oldest", {0, 1, 8, 9}}, {"drop_newest", {0, 1, 2, 3}}, {"wait", {0, 1, 2, 3}}}) {
    CAPTURE(choice);
    const TempDir dir;
    std::promise<void> stuck, release;
    Floats learnt;
    const Probe probe{[&, released = release.get_future().share()](const Batch& steps, float updates) {
      learnt.push_back(steps.view<float>(column::observation)[0]);
      if (updates == 0) stuck.set_value(), released.wait();
    }};
    Trainer trainer(
        hosted_spec(probe, {"env.when_full=" + choice, "env.queue=2", "algorithm.fragment_steps=1",
                            "workers.sample_async=true", "stop.updates=4"}),
        {.folder = dir.path});
    Driver driver(trainer);
    std::atomic<int> ticks = 0;
    const auto tick = [&] {
      driver.observe(0, {std::array{static_cast<float>(ticks)}});
      driver.act();
      ++ticks;
    };
    // The learner holds the first fragment and the shard the second, so the worker has no more credit.
    while (ticks < 3) tick();
    stuck.get_future().wait();
    wait_until([&] { return driver.queued() == 0; });
    auto rest = std::async(std::launch::async, [&] {
      while (ticks < 11) tick();
    });
    choice == "wait" ? wait_until([&] { return ticks == 5; }) : rest.wait();
    CHECK(ticks == (choice == "wait" ? 5 : 11));
    release.set_value();
    const Report last = trainer.wait().metrics;
    CHECK(learnt == expected);
    if (choice != "wait") CHECK(last["env_steps_dropped"] == 6);
  }
}

}  // namespace
}  // namespace troupe::test
