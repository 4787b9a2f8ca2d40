// Every algorithm through the actors, with one learner and with several.

#include <future>
#include <set>

#include "core/offline/data_set.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

/// Short runs of every built-in algorithm, on a script that suits it.
struct Zoo {
  Zoo() { write_data_set(dir.path / "data", random_table(continuous, 100), "test:script"); }

  Spec spec(const std::string& name, const Settings& changes) const {
    const Config defaults(name, "");
    Settings settings{"algorithm.name=" + name, "stop.updates=12", "model.hidden=[8]",
                      "callbacks=test:census"};
    if (defaults.options().find("algorithm.warmup_steps")) settings.emplace_back("algorithm.warmup_steps=10");
    if (defaults.algorithm->offline()) settings.push_back("offline.path=" + (dir.path / "data").string());
    const bool chooses = name == "pqn" || defaults.options().find("algorithm.dueling");
    return make_spec(chooses ? discrete : continuous, settings + changes);
  }

  TempDir dir;
  Script discrete = noise(3, Space::discrete(3), true);
  Script continuous = noise(3, Space::box({-1}, {1}));
};

const Settings online{"a2c", "a3c", "apex",    "appo", "dqn", "impala",
                      "ppo", "pqn", "rainbow", "sac",  "td3", "tqc"};
const Settings offline{"bc", "cql", "iql", "marwil"};

Checkpoint newest(const TempDir& dir) {
  return CheckpointStore(dir.path).newest_whole(Load::everything).checkpoint.value();
}

TEST_CASE("the built-in algorithms survive linking") {
  for (const std::string& name : online + offline) CHECK(Registry<Algorithm>::find(name) != nullptr);
}

TEST_CASE("callbacks and model metrics reach metrics.jsonl for every algorithm, backend and learner count") {
  const Zoo zoo;
  for (const std::string& name : online + offline) {
    for (const char* model : {"model.backend=fused", "model.backend=torch", "model.custom=test:stateful"}) {
      for (const int learners : {1, 2}) {
        if (name == "a3c" && learners > 1) continue;
        INFO(fmt::format("{} {} {}", name, model, learners));
        const TempDir dir;
        const Spec spec = zoo.spec(name, {model, fmt::format("learners.count={}", learners)});
        const Result result = train(spec, dir.path).result;
        REQUIRE(result.error == "");
        const Report& last = result.metrics;
        CHECK(last["twice_the_updates"] == 24);
        CHECK((name == "a3c" ? last["batches"] >= 12 : last["batches"] == 12));
        if (spec->plan.replay) CHECK(last["batch_rows"] == 12 * spec->plan.replay->batch_size);
        const std::string written = read_text(dir.path / "metrics.jsonl", 1'000'000);
        for (const char* key : {"batch_reward", "model/output_magnitude",
                                spec->config().model.custom.empty() ? "batches" : "model/first_input"}) {
          CHECK(std::isfinite(last[key]));
          CHECK_HAS(written, key);
        }
        if (spec->plan.offline) continue;
        CHECK(last["steps"] == last["env_steps"]);
        CHECK(last["ends"] == last["episodes"]);
        CHECK(last["starts"] > last["ends"]);
        CHECK(last["fragments"] == last["credit_accepted"]);
      }
    }
  }
}

TEST_CASE("every online algorithm trains separate and shared policies, and leaves a frozen one alone") {
  const Zoo zoo;
  for (const std::string& name : online) {
    CAPTURE(name);
    const TempDir dir;
    const Spec spec = zoo.spec(
        name, {"env.copies=4", "policies.pair.agents=['agent_0', 'agent_1']", "policies.still.agents=agent_2",
               "policies.still.frozen=true", "model.normalize_observations=true"});
    const Result result = train(spec, dir.path).result;
    REQUIRE(result.error == "");
    const Batch before = UpdatePath(*spec, {}, 0).state().weights;
    const Batch after = newest(dir).learner.weights;
    for (const std::string policy : {"pair", "still", "agent_3"}) {
      CHECK((weights_hash(before.section(policy + "/model")) ==
             weights_hash(after.section(policy + "/model"))) == (policy == "still"));
      CHECK(after.section(policy + "/filter").empty() == (policy == "still"));
      CHECK(std::isfinite(result.metrics[policy + "/episode_return"]));
    }
  }
}

TEST_CASE("a policy can start from another run's weights") {
  const TempDir first, second;
  train(make_spec({"env.id=CartPole-v1", "algorithm.name=ppo", "stop.updates=1",
                   "model.normalize_observations=true"}),
        first.path);
  const Settings settings{"env.id=CartPole-v1",
                          "algorithm.name=ppo",
                          "stop.updates=1",
                          "env.copies=2",
                          "model.normalize_observations=false",
                          "policies.old.agents=agent_0",
                          "policies.old.frozen=true",
                          "policies.old.from=" + first.path.string()};
  train(make_spec(settings), second.path);
  CHECK(weights_hash(newest(second).learner.weights.section("old")) ==
        weights_hash(newest(first).learner.weights.section("agent")));
  const Settings rescaled{"policies.old.from=" + second.path.string(), "policies.agent_1.agents=agent_1",
                          "policies.agent_1.from=" + second.path.string(),
                          "model.normalize_observations=true"};
  CHECK_HAS(error_of<UsageError>([&] { train(make_spec(settings + rescaled)); }),
            "trained on raw observations");
  CHECK_HAS(
      error_of<UsageError>([&] { train(make_spec(settings + Settings{"policies.old.model.hidden=[3]"})); }),
      "its model is [policy: 4 -> 64");
}

TEST_CASE("two learners move their targets on the clock, and end where one does") {
  const Zoo zoo;
  for (const std::string name : {"dqn", "sac", "cql"}) {
    CAPTURE(name);
    std::vector<Floats> targets;
    for (const char* learners : {"learners.count=1", "learners.count=2"}) {
      const TempDir dir;
      const Spec spec = zoo.spec(name, {learners, "algorithm.target_period=4", "algorithm.target_tau=0.5",
                                        "algorithm.learning_rate=0.02", "algorithm.adam_epsilon=1e-3"});
      train(spec, dir.path);
      const LearnerState saved = newest(dir).learner;
      CHECK(saved.optimiser["agent/targets_moved_at"].value<int64_t>() == saved.clock.env_steps);
      targets.push_back(values(saved.optimiser, "agent/targets"));
      CHECK(distance(targets.back(), values(UpdatePath(*spec, {}, 0).state().optimiser, "agent/targets")) >
            0.01);
    }
    CHECK(distance(targets[1], targets[0]) < 1e-3);
  }
}

TEST_CASE("a policy that is missing from a draw, or a shard with no rows, stalls nobody") {
  const Script script{
      .play =
          [](const Moment& m) { m.agents[1].status = m.time % 9 == 8 ? Status::acting : Status::waiting; },
      .agents = {Script::agent("often"), Script::agent("seldom")}};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    const Run run = train(make_spec(script, {"algorithm.name=a2c", "algorithm.fragment_steps=2",
                                             "learners.count=3", "stop.updates=20", backend}));
    CHECK(run.result.stopped_by == "updates");
    CHECK(std::isfinite(run.result.metrics["seldom/policy_loss"]));
  }
}

TEST_CASE("under A3C with eight workers, a stateful model never gives a value from another call") {
  const Run run =
      train(make_spec({"env.id=CartPole-v1", "algorithm.name=a3c", "model.custom=test:stateful",
                       "workers.count=8", "workers.sample_async=true", "workers.envs=2", "stop.updates=400",
                       "report.every_env_steps=1e9", "report.every_seconds=1e6"}));
  CHECK(run.result.metrics["model/mixed_up"] == 0);
  CHECK(run.result.metrics["worker_restarts"] == 0);
}

TEST_CASE("A3C's workers compute the gradient that a learner would, and a dead one is replaced") {
  const Script script = noise(3, Space::discrete(3));
  const Settings shared{"workers.count=1", "model.normalize_observations=true", "algorithm.fragment_steps=16",
                        "algorithm.learning_rate=0.01"};
  Loop a2c(make_spec(script, shared + Settings{"algorithm.name=a2c"}));
  Loop a3c(make_spec(script, shared + Settings{"algorithm.name=a3c"}));
  UpdatePath worker(*a3c.spec, {}, 0, UpdatePath::Site::worker);
  // A learner counts the very first observations before it learns from them, which a worker cannot.
  const LearnerState started = after_first_round(a2c.spec);
  a2c.restore(started);
  a3c.restore(started);
  worker.restore(started);
  for (int round = 0; round < 3; ++round) {
    a2c.round();
    a3c.shard.offer(worker.differentiate(a3c.sample(), a3c.weights));
    a3c.shard.admit();
    a3c.shard.learned(a3c.learn(a3c.shard.draw().value()));
    a3c.weights = a3c.path.publish();
  }
  CHECK(weights_hash(a3c.path.state().weights) == weights_hash(a2c.path.state().weights));

  const Script fragile{.play = [](const Moment& m) {
    if (m.instance == 0 && m.time == 20) throw std::runtime_error("dead");
  }};
  const Result result =
      train(make_spec(fragile, {"algorithm.name=a3c", "workers.count=1", "stop.updates=50"})).result;
  CHECK(result.stopped_by == "updates");
  CHECK(result.metrics["worker_restarts"] == 1);
}

/// Holds the first gradient up until the worker's second fragment has begun, or a minute has passed.
struct AwaitSampling final : Callbacks {
  static inline std::promise<void> sampling;

  void on_learn_on_batch(const BatchView& /*batch*/, Metrics& metrics) override {
    if (!std::exchange(first, false)) return;
    metrics.sum("overlapped",
                sampling.get_future().wait_for(std::chrono::minutes(1)) == std::future_status::ready ? 1 : 0);
  }

  bool first = true;
};

const bool registered = register_callbacks<AwaitSampling>("test:await", "Waits for the sampler.");

TEST_CASE("an A3C worker samples while its last fragment's gradient is computed") {
  const Script script{
      .play = [](const Moment& m) { m.time == 5 ? AwaitSampling::sampling.set_value() : void(); }};
  const Run run =
      train(make_spec(script, {"algorithm.name=a3c", "workers.count=1", "algorithm.fragment_steps=4",
                               "callbacks=test:await", "stop.updates=3"}));
  CHECK(run.result.metrics["overlapped"] == 1);
}

TEST_CASE("the learner waits for no worker, neither for its fragments nor to hand it weights") {
  for (const std::string name : {"impala", "appo", "a3c", "apex"}) {
    CAPTURE(name);
    // One worker stands still until the others have finished the run, and is never replaced.
    std::promise<void> release;
    const Script script{.play = [released = release.get_future().share()](const Moment& m) {
      if (m.instance == 0 && m.time == 1) released.wait();
    }};
    const TempDir dir;
    bool released = false;
    Trainer trainer(make_spec(script, {"algorithm.name=" + name, "workers.count=3", "stop.seconds=60",
                                       "report.every_env_steps=500"}),
                    {.folder = dir.path, .on_report = [&](const Report& report) {
                       if (report["updates"] >= 30 && !std::exchange(released, true)) release.set_value();
                       if (released) throw std::runtime_error("enough");
                     }});
    CHECK(trainer.wait().error == "enough");
    if (!released) release.set_value();
    CHECK(trainer.wait().metrics["worker_restarts"] == 0);
  }
}

TEST_CASE("policy lag is bounded, and what is too old is dropped and counted") {
  const Report last = train(make_spec({"env.id=CartPole-v1", "algorithm.name=impala", "workers.count=6",
                                       "algorithm.max_policy_lag=2", "algorithm.batch_steps=128",
                                       "stop.updates=200", "workers.envs=8", "algorithm.fragment_steps=16",
                                       "report.every_env_steps=1e9", "report.every_seconds=1e6"}))
                          .result.metrics;
  CHECK(last["policy_lag_max"] <= 2);
  CHECK(last["credit_dropped_stale"] > 0);
  CHECK(last["env_steps_dropped"] == 128 * last["credit_dropped_stale"]);
}

TEST_CASE("a batch grows with the steps that are under way, unless its size is given") {
  const Settings divided{"env.id=CartPole-v1", "algorithm.name=impala", "workers.count=6"};
  CHECK(make_spec(divided)->plan.batch_steps == 128);
  const Settings impala = divided + Settings{"workers.envs=8", "algorithm.fragment_steps=16"};
  CHECK(make_spec(impala)->plan.batch_steps == 384);
  CHECK(make_spec(impala + Settings{"algorithm.batch_steps=5"})->plan.batch_steps == 5);
}

TEST_CASE("each Ape-X worker has an epsilon of its own") {
  Loop loop(make_spec({"env.id=CartPole-v1", "algorithm.name=apex", "algorithm.epsilon_base=0.5",
                       "algorithm.epsilon_spread=2"}));
  loop.weights.clock.updates = 1;
  for (size_t worker = 0; worker < 3; ++worker)
    CHECK(loop.sample(worker).metrics["epsilon"] == std::pow(0.5, worker + 1));

  std::set<double> with_unlisted;
  for (size_t worker = 0; worker < 12; ++worker) {
    if (worker >= 3) loop.samplers.emplace_back(*loop.spec, WorkerId{.index = worker});
    with_unlisted.insert(loop.sample(worker).metrics["epsilon"]);
  }
  CHECK(with_unlisted.size() == 12);
  CHECK(*with_unlisted.begin() == 0.125);
  CHECK(*with_unlisted.rbegin() == 0.5);
}

TEST_CASE("an offline run repeats, and resumes with its filter") {
  const Zoo zoo;
  const TempDir dir;
  const Settings settings{"model.normalize_observations=true", "stop.updates=100"};
  const Result first = train(zoo.spec("cql", settings), dir.path).result;
  CHECK(first.weights_hash == train(zoo.spec("cql", settings)).result.weights_hash);
  CHECK(first.metrics["env_steps"] == 100);
  const Result later = train(zoo.spec("cql", settings + Settings{"stop.updates=1000", "stop.env_steps=150"}),
                             dir.path, Start::resume)
                           .result;
  CHECK(later.stopped_by == "env_steps");
  CHECK(later.metrics["updates"] == 150);
  CHECK(Moments(newest(dir).learner.weights.section("agent/filter")).count() == 100);
}

}  // namespace
}  // namespace troupe::test
