#include <atomic>
#include <future>
#include <thread>

#include "tests/support/probe.hpp"

namespace troupe::test {
namespace {

double dropped(const Report& report) {
  double total = 0;
  for (const auto& [name, value] : report.values()) total += name.starts_with("credit_dropped_") ? value : 0;
  return total;
}

TEST_CASE("past the restart budget a run fails with the environment's own words, and is saved") {
  const Script script{.play = [](const Moment& m) {
    if (m.time == 10) throw std::runtime_error("the {joint} broke");
  }};
  const TempDir dir;
  const Run run = train(make_spec(script, Probe(), {"workers.max_restarts=2"}), dir.path);
  CHECK(run.result.stopped_by == "error");
  CHECK(run.result.error ==
        "worker 0 failed, and the 2 restarts of workers.max_restarts are spent: test:script, environment 0, "
        "step 10: the {joint} broke");
  CHECK(run.result.metrics["worker_restarts"] == 2);
  CHECK(run.warnings.size() == 2);
  CHECK(run.result.metrics["restarts_failed"] == 2);
  CHECK(RestartLog(dir.path).of_actor("worker 0") == 2);
  CHECK(run.result.metrics["seconds"] >= 0.05);  // The second restart backs off.
  CHECK(CheckpointStore(dir.path).newest_whole(Load::weights).checkpoint.value().learner.clock.updates == 6);
  CHECK_HAS(read_text(dir.path / "result.json", 10'000), "the {joint} broke");
}

TEST_CASE("an environment that cannot even start, or throws something odd, fails the run") {
  const Script broken{.play = [](const Moment&) { throw 42; }};
  CHECK_HAS(train(make_spec(broken, Probe(), {"workers.count=2"})).result.error, "not a std::exception");
}

TEST_CASE("a NaN from an environment reaches no filter, table or weight") {
  std::atomic<int> steps = 0;
  const Script script{.play = [&](const Moment& m) {
    const int step = ++steps;
    m.agent().observation[0] = step == 50 ? NAN : m.rng.normal();
    m.agent().reward = step == 150 ? INFINITY : 1;
  }};
  const TempDir dir;
  const Run run = train(
      make_spec(script, {"algorithm.name=dqn", "algorithm.warmup_steps=10", "algorithm.fragment_steps=4",
                         "stop.env_steps=300", "model.normalize_observations=true"}),
      dir.path);
  CHECK(run.result.stopped_by == "env_steps");
  REQUIRE(run.warnings.size() == 2);
  CHECK_HAS(run.warnings[0], "the observation has nan");
  CHECK_HAS(run.warnings[1], "the reward is inf");
  const Checkpoint saved = CheckpointStore(dir.path).newest_whole(Load::everything).checkpoint.value();
  CHECK(Moments(saved.learner.weights.section("agent/filter")).count() == 300);
  for (const Batch& batch : {saved.learner.weights, saved.learner.optimiser, saved.replay.at(0)}) {
    for (const auto& [name, array] : batch.columns()) {
      if (array.type() == DType::f32) CHECK(distance(array.view<float>(), array.view<float>()) == 0);
    }
  }
}

TEST_CASE("a learner that fails ends the run and saves nothing") {
  const Script script{.play = [](const Moment& m) { m.agent().reward = m.time > 200 ? 3e38F : 0; }};
  const TempDir dir;
  const Run run = train(make_spec(script, {"algorithm.name=ppo", "algorithm.normalize_rewards=false",
                                           "algorithm.fragment_steps=64"}),
                        dir.path);
  CHECK(run.result.stopped_by == "error");
  CHECK_HAS(run.result.error, "learner 0 failed: update 31 of the policy \"agent\": policy_loss is nan");
  CHECK(!fs::exists(dir.path / "checkpoints"));
}

TEST_CASE("with a slow, a hung and a dead worker among four, all credit is accounted for") {
  for (const char* mode : {"workers.sample_async=false", "workers.sample_async=true"}) {
    CAPTURE(mode);
    std::promise<void> release;
    const Script script{.play = [released = release.get_future().share()](const Moment& m) {
      if (m.instance == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      if (m.instance == 1 && m.time == 6) released.wait();
      if (m.instance == 2 && m.time == 6) throw std::runtime_error("dead");
    }};
    // The run goes on until the hung worker's replacement has had some fragments accepted.
    const TempDir dir;
    std::promise<void> recovered;
    std::vector<Report> reports;
    int since_restarts = 0;
    const auto on_report = [&](const Report& report) {
      reports.push_back(report);
      if (report["worker_restarts"] >= 2 && ++since_restarts == 5) recovered.set_value();
    };
    Trainer trainer(make_spec(script, Probe(),
                              {mode, "workers.count=4", "workers.timeout_seconds=5",
                               "report.every_seconds=0.05", "report.every_env_steps=1e12"}),
                    {.folder = dir.path, .on_report = on_report});
    CHECK((recovered.get_future().wait_for(std::chrono::minutes(2)) == std::future_status::ready));
    release.set_value();
    trainer.interrupt();
    const Report last = trainer.wait().metrics;
    CHECK(last["credit_dropped_worker_failed"] == 1);
    CHECK(last["credit_outstanding"] == 0);
    CHECK(last["worker_restarts"] == 2);
    CHECK(last["env_steps"] == 4 * last["credit_accepted"]);
    CHECK(reports[reports.size() - 2]["credit_dropped_worker_hung"] == 1);
    for (const Report& report : reports) {
      CHECK(report["credit_issued"] ==
            report["credit_accepted"] + report["credit_outstanding"] + dropped(report));
      CHECK(report["credit_outstanding"] <= 4);
    }
  }
}

TEST_CASE("a run ends without a worker that never comes back, and names it") {
  const auto release = std::make_shared<std::promise<void>>();
  const Script script{.play = [released = release->get_future().share()](const Moment& m) {
    if (m.instance == 0 && m.time == 6) released.wait();
  }};
  const Run run = train(make_spec(script, Probe(), {"workers.timeout_seconds=3", "stop.updates=10"}));
  release->set_value();
  CHECK(run.result.stopped_by == "updates");
  CHECK_HAS(run.warnings.front(), "replacing worker 0 (restart 1 of 10): it has not answered for 3 s");
  CHECK_HAS(run.warnings.back(), "worker 0 is still hung");
}

TEST_CASE("a failed evaluation worker's episodes are played by its replacement") {
  const Script script{.play =
                          [](const Moment& m) {
                            if (m.instance == 1) throw std::runtime_error("once");
                            m.agent().reward = 1;
                          },
                      .time_limit = 5};
  const Report last =
      train(make_spec(script, Probe(), {"stop.updates=3", "evaluation.episodes=4"})).result.metrics;
  CHECK(last["worker_restarts"] == 1);
  CHECK(last["evaluation_episodes"] == 4);
  CHECK(last["evaluation_return"] == 5);
}

}  // namespace
}  // namespace troupe::test
