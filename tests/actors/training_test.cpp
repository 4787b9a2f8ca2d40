// Whole runs through the actors.

#include <atomic>
#include <future>

#include "tests/support/probe.hpp"
#include "tests/support/torch_host.hpp"

namespace troupe::test {
namespace {

const Settings small_ppo{
    "env.id=CartPole-v1", "algorithm.name=ppo",          "model.normalize_observations=true",
    "algorithm.epochs=2", "algorithm.fragment_steps=16", "stop.episode_return=40",
    "stop.window=10",     "stop.env_steps=50000"};
const Settings small_dqn{"env.id=CartPole-v1", "algorithm.name=dqn", "replay.selector=prioritized",
                         "algorithm.warmup_steps=100", "stop.env_steps=1500"};

std::string hash_of(const Settings& settings) {
  const Run run = train(make_spec(settings));
  REQUIRE(run.result.error == "");
  return run.result.weights_hash;
}

TEST_CASE("a synchronous run repeats bit for bit, however its environments are shared out") {
  const Settings pendulum = small_ppo + Settings{"env.id=Pendulum-v1", "stop.env_steps=3000"};
  for (const Settings& settings :
       {small_ppo, pendulum, small_dqn, small_dqn + Settings{"replay.selector=uniform", "env.copies=2"}}) {
    const Settings one = settings + Settings{"workers.count=1", "workers.envs=6"};
    const Settings three = settings + Settings{"workers.count=3", "workers.envs=2"};
    const std::string hash = hash_of(one);
    CHECK(hash_of(one) == hash);
    CHECK(hash_of(three) == hash);
    CHECK(hash_of(three + Settings{"checkpoint.every_seconds=0.001", "evaluation.every_env_steps=200",
                                   "report.every_env_steps=1"}) == hash);
    CHECK(hash_of(one + Settings{"seed=2"}) != hash);
  }
}

TEST_CASE("two trainers in one process ignore libtorch's global generator, and leave it alone") {
  const Settings first = small_ppo + Settings{"model.backend=torch", "stop.env_steps=1000"};
  const Settings second = small_dqn + Settings{"model.backend=torch", "stop.env_steps=400"};
  seed_torch(1);
  const float untouched = draw_from_torch();
  seed_torch(1);
  const std::string first_alone = hash_of(first);
  const std::string second_alone = hash_of(second);
  CHECK(draw_from_torch() == untouched);

  auto a = std::async(std::launch::async, hash_of, first);
  auto b = std::async(std::launch::async, hash_of, second);
  while (a.wait_for(std::chrono::microseconds(100)) != std::future_status::ready) draw_from_torch();
  CHECK(a.get() == first_alone);
  CHECK(b.get() == second_alone);
}

TEST_CASE("every worker, a restarted one too, samples with weights no older than the stated lag") {
  for (const bool asynchronous : {false, true}) {
    CAPTURE(asynchronous);
    std::atomic<int> steps = 0;
    const Script script{.play = [&](const Moment&) {
      if (++steps == 100) throw std::runtime_error("once");
    }};
    float worst_lag = 0;
    size_t stale_actions = 0;
    const Probe probe{[&](const Batch& drawn, float updates) {
      for (const float weight : of_steps(drawn, "weight")) worst_lag = std::max(worst_lag, updates - weight);
      if (updates >= 3 && !asynchronous)
        stale_actions += static_cast<size_t>(std::ranges::count(of_steps(drawn, column::action), 0));
    }};
    const Run run = train(
        make_spec(script, probe,
                  {"workers.count=3", "algorithm.max_policy_lag=2", "stop.updates=200",
                   fmt::format("workers.sample_async={}", asynchronous), "report.every_env_steps=1e9"}));
    CHECK(run.result.metrics["worker_restarts"] == 1);
    CHECK(stale_actions == 0);
    CHECK(worst_lag <= (asynchronous ? 2 : 0));
    CHECK(run.result.metrics["policy_lag_max"] <= worst_lag);
  }
}

TEST_CASE("with weights.wait_seconds the learner waits for a stuck worker, until the time is up") {
  for (const std::string wait : {"0", "0.01", "inf"}) {
    CAPTURE(wait);
    // The first worker is stuck until it is replaced, or the others have finished the run.
    std::promise<void> release;
    const Script script{.play = [released = release.get_future().share()](const Moment& m) {
      if (m.instance == 0 && m.time == 1) released.wait();
    }};
    const TempDir dir;
    std::once_flag once;
    const auto let_go = [&] { std::call_once(once, [&] { release.set_value(); }); };
    const Probe probe{[&](const Batch&, float updates) { updates == 29 ? let_go() : void(); }};
    const Run run = train(
        make_spec(script, probe,
                  {"workers.count=2", "workers.sample_async=true", "stop.updates=30",
                   "weights.wait_seconds=" + wait, wait == "inf" ? "workers.timeout_seconds=2" : "seed=1"}));
    let_go();
    CHECK(run.result.stopped_by == "updates");
    CHECK(run.result.metrics["worker_restarts"] == (wait == "inf" ? 1 : 0));
    if (wait == "0.01") CHECK(run.result.metrics["seconds"] >= 0.25);
  }
}

TEST_CASE("each stop rule ends a run and is named") {
  const Settings ppo{"env.id=CartPole-v1", "algorithm.name=ppo", "workers.envs=2",
                     "algorithm.fragment_steps=10"};
  const Result updates = train(make_spec(ppo + Settings{"stop.updates=25"})).result;
  CHECK(updates.stopped_by == "updates");
  CHECK(updates.metrics["updates"] == 25);
  CHECK(updates.metrics["env_steps"] == 60);
  const Result steps = train(make_spec(ppo + Settings{"stop.env_steps=101"})).result;
  CHECK(steps.stopped_by == "env_steps");
  CHECK(steps.metrics["env_steps"] == 120);
  CHECK(steps.metrics["updates"] == 60);
  const Result seconds = train(make_spec(ppo + Settings{"stop.seconds=0.05"})).result;
  CHECK(seconds.stopped_by == "seconds");
  CHECK(seconds.metrics["seconds"] >= 0.05);
}

TEST_CASE("evaluation gives the same result on any number of workers") {
  const auto evaluated = [](const char* workers) {
    return train(make_spec(small_ppo +
                           Settings{"evaluation.episodes=7", "evaluation.every_env_steps=500", workers}))
        .result.metrics;
  };
  const Report one = evaluated("evaluation.workers=1");
  CHECK(one["evaluation_episodes"] == 7);
  CHECK(one["evaluation_env_steps"] == one["env_steps"]);
  CHECK(evaluated("evaluation.workers=3")["evaluation_return"] == one["evaluation_return"]);
  CHECK(evaluated("evaluation.workers=9")["evaluation_return"] == one["evaluation_return"]);
}

TEST_CASE("an evaluation has the weights of a whole round") {
  // A round takes many draws, and the evaluation comes due as the first one goes out.
  const Settings settings{"env.id=Pendulum-v1",
                          "algorithm.name=sac",
                          "replay.selector=prioritized",
                          "replay.beta=0.6",
                          "algorithm.warmup_steps=900",
                          "algorithm.fragment_steps=1000",
                          "evaluation.every_env_steps=1000",
                          "evaluation.episodes=1"};
  const double at_the_end =
      train(make_spec(settings + Settings{"stop.env_steps=1000"})).result.metrics["evaluation_return"];
  std::promise<double> first;
  bool seen = false;
  const TempDir dir;
  const Trainer trainer(make_spec(settings + Settings{"stop.env_steps=1e9"}),
                        {.folder = dir.path, .on_report = [&](const Report& report) {
                           if (report["evaluation_env_steps"] == 1000 && !std::exchange(seen, true))
                             first.set_value(report["evaluation_return"]);
                         }});
  std::future<double> on_the_way = first.get_future();
  REQUIRE((on_the_way.wait_for(std::chrono::minutes(2)) == std::future_status::ready));
  CHECK(on_the_way.get() == at_the_end);
}

TEST_CASE("a stuck evaluation does not hold up training") {
  // The rollout worker's environment is made first. The evaluator's waits until training is done.
  std::promise<void> trained;
  const std::shared_future<void> done = trained.get_future();
  const Script script{.play = [&](const Moment& m) { m.instance > 0 ? done.wait() : void(); },
                      .time_limit = 5};
  const Probe probe{[&](const Batch&, float updates) { updates == 499 ? trained.set_value() : void(); }};
  const Run run = train(make_spec(script, probe, {"stop.updates=500", "evaluation.every_env_steps=10"}));
  CHECK(run.result.stopped_by == "updates");
  CHECK(run.result.metrics["evaluation_env_steps"] == 2000);
}

size_t count_entries(const char* folder) {
  return static_cast<size_t>(std::distance(fs::directory_iterator(folder), fs::directory_iterator()));
}

TEST_CASE("threads and descriptors do not grow with restarts") {
  std::vector<size_t> descriptors;
  std::vector<size_t> threads;
  const Script script{.play = [](const Moment& m) {
    if (m.time == 6) throw std::runtime_error("again");
  }};
  const Probe probe{[&](const Batch&, float) {
    descriptors.push_back(count_entries("/proc/self/fd"));
    threads.push_back(count_entries("/proc/self/task"));
  }};
  const Run run = train(make_spec(
      script, probe, {"stop.updates=100", "workers.max_restarts=1000", "workers.backoff_seconds=0"}));
  CHECK(run.result.metrics["worker_restarts"] >= 99);
  // A few threads that have just failed may still be on their way out. A leak would add seventy.
  CHECK(std::ranges::min(std::span(threads).last(30)) <= std::ranges::min(std::span(threads).first(30)) + 20);
  CHECK(descriptors.back() == descriptors.front());
}

}  // namespace
}  // namespace troupe::test
