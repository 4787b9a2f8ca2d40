#include <future>

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const Settings dqn{"env.id=CartPole-v1",
                   "algorithm.name=dqn",
                   "workers.envs=1",
                   "algorithm.fragment_steps=4",
                   "algorithm.epsilon=[[0, 1.0], [1000, 0.0]]",
                   "algorithm.warmup_steps=100",
                   "model.hidden=[8]"};

Checkpoint newest(const TempDir& dir) {
  return CheckpointStore(dir.path).newest_whole(Load::everything).checkpoint.value();
}

TEST_CASE("a resumed run has its clock, its replay and no burst of updates") {
  const TempDir dir;
  const Report before = train(make_spec(dqn + Settings{"stop.env_steps=600"}), dir.path).result.metrics;
  CHECK(before["updates"] == 125);
  const Floats stored = values(newest(dir).replay.at(0), "agent/obs");

  // One round, with another number of workers.
  const Report after =
      train(make_spec(dqn + Settings{"stop.env_steps=601", "workers.count=3"}), dir.path, Start::resume)
          .result.metrics;
  CHECK(after["epsilon"] == doctest::Approx(0.4));
  CHECK(after["env_steps"] == 612);
  CHECK(after["updates"] == 128);
  CHECK(after["replay_size"] == 612);
  CHECK(after["seconds"] > before["seconds"]);
  CHECK(after["episodes"] >= before["episodes"]);
  const Floats now = values(newest(dir).replay.at(0), "agent/obs");
  CHECK(std::equal(stored.begin(), stored.end(), now.begin()));
  // The environments do not replay the episodes that they began with.
  CHECK(now[stored.size()] != now[0]);
}

TEST_CASE("without its replay, a resumed run warms up again") {
  const TempDir dir;
  const Settings settings = dqn + Settings{"replay.checkpoint=false"};
  train(make_spec(settings + Settings{"stop.env_steps=600"}), dir.path);
  CHECK(newest(dir).replay.at(0).section("agent").empty());
  const Report after =
      train(make_spec(settings + Settings{"stop.env_steps=740"}), dir.path, Start::resume).result.metrics;
  CHECK(after["updates"] == 135);
}

TEST_CASE("fewer shards take over all that was saved") {
  const TempDir dir;
  const Settings sharded{"workers.sample_async=true", "workers.count=2", "replay.shards=2",
                         "stop.env_steps=600"};
  const double steps = train(make_spec(dqn + sharded), dir.path).result.metrics["env_steps"];
  CHECK(newest(dir).replay.size() == 2);
  CHECK(newest(dir).learner.clock.env_steps == steps);
  const Report after =
      train(make_spec(dqn + Settings{"stop.env_steps=1000", "replay.shards=1"}), dir.path, Start::resume)
          .result.metrics;
  CHECK(after["replay_size"] == after["env_steps"]);
}

TEST_CASE("a resume says what has changed, and never loses saved steps silently") {
  const TempDir dir;
  const Settings settings = dqn + Settings{"stop.env_steps=600", "replay.capacity=600"};
  train(make_spec(settings), dir.path);
  const Settings sharded{"workers.sample_async=true", "workers.count=2", "replay.shards=2"};
  train(make_spec(settings + sharded), dir.path, Start::resume);
  for (const Batch& shard : newest(dir).replay) CHECK(shard["agent/reward"].rows() == 300);
  train(make_spec(settings + Settings{"replay.shards=1"}), dir.path, Start::resume);
  CHECK(train(make_spec(settings + Settings{"replay.capacity=500"}), dir.path, Start::resume).warnings ==
        Settings{"replay.capacity was 600 and is now 500",
                 "the oldest 100 saved steps do not fit in replay.capacity"});
}

TEST_CASE("a resume replaces no file in a folder that is not a run") {
  const TempDir dir;
  replace_file(dir.path / "config.toml", "mine");
  CHECK_HAS(error_of<UsageError>(
                [&] { train(make_spec(dqn + Settings{"stop.updates=1"}), dir.path, Start::resume); }),
            "that a run would replace");
  CHECK(read_text(dir.path / "config.toml", 100'000) == "mine");
}

TEST_CASE("a stop by time does not wait for the updates that replay owes") {
  // The first round owes a hundred million.
  const Settings owing{"algorithm.fragment_steps=100000", "algorithm.updates_per_step=1000", "stop.seconds=1",
                       "evaluation.episodes=1"};
  const Result result = train(make_spec(dqn + owing)).result;
  CHECK(result.stopped_by == "seconds");
  CHECK(result.metrics["updates"] < 5e7);
  CHECK(result.metrics["evaluation_episodes"] == 1);
}

TEST_CASE("resuming a finished run changes nothing") {
  const TempDir dir;
  const Spec spec = make_spec(dqn + Settings{"stop.updates=30"});
  const Result first = train(spec, dir.path).result;
  const std::string metrics = read_text(dir.path / "metrics.jsonl", 1'000'000);
  const Result again = train(spec, dir.path, Start::resume).result;
  CHECK(again.stopped_by == "updates");
  CHECK(again.weights_hash == first.weights_hash);
  CHECK(again.metrics["env_steps"] == first.metrics["env_steps"]);
  CHECK(again.metrics["q_loss"] == first.metrics["q_loss"]);
  CHECK(read_text(dir.path / "metrics.jsonl", 1'000'000) == metrics);
}

TEST_CASE("a run never overwrites another, nor resumes into a different model") {
  const TempDir dir;
  const Settings settings = dqn + Settings{"stop.env_steps=8"};
  CHECK(train(make_spec(settings), dir.path, Start::resume).result.stopped_by == "env_steps");
  const std::string config = read_text(dir.path / "config.toml", 100'000);
  const auto refusal = [&](const Settings& changes, Start start) {
    return error_of<UsageError>([&] { train(make_spec(settings + changes), dir.path, start); });
  };
  CHECK_HAS(refusal({}, Start::fresh), "already holds a run; add --resume");
  CHECK_HAS(refusal({"model.hidden=[9]"}, Start::resume), "which has model.hidden = [8]");
  CHECK_HAS(refusal({"algorithm.dueling=false"}, Start::resume),
            "the model has 6 tensors, and 12 were saved");
  CHECK(read_text(dir.path / "config.toml", 100'000) == config);

  const Trainer running(make_spec(dqn), {.folder = dir.path, .start = Start::resume});
  CHECK_HAS(refusal({}, Start::resume), "another process is training");
}

TEST_CASE("a resume keeps the checkpoint's model wherever the config says nothing of it") {
  const TempDir dir;
  const Settings plain{"env.id=Catch-v0", "algorithm.name=a2c"};
  const Settings model{"model.hidden=[7]",        "model.layer_norm=true",  "model.critic_hidden=[]",
                       "model.conv_channels=[2]", "model.conv_kernels=[3]", "model.conv_strides=[2]"};
  const TempDir other;
  for (const TempDir* folder : {&dir, &other})
    train(make_spec(plain + model + Settings{"stop.updates=1"}), folder->path);
  const Settings longer{"stop.updates=3"};
  const Result kept = train(make_spec(plain + longer), dir.path, Start::resume).result;
  CHECK(kept.metrics["updates"] == 3);
  CHECK(kept.weights_hash ==
        train(make_spec(plain + model + longer), other.path, Start::resume).result.weights_hash);
  CHECK_HAS(error_of<UsageError>([&] {
              train(make_spec(plain + Settings{"model.layer_norm=false"}), dir.path, Start::resume);
            }),
            "which has model.layer_norm = true");
}

TEST_CASE("an interrupt saves a checkpoint of all that was counted") {
  const TempDir dir;
  std::promise<void> under_way;
  int reports = 0;
  Trainer trainer(make_spec(dqn + Settings{"report.every_env_steps=200", "workers.count=2"}),
                  {.folder = dir.path,
                   .on_report = [&](const Report&) { ++reports == 1 ? under_way.set_value() : void(); }});
  under_way.get_future().wait();
  trainer.interrupt();
  const Result& result = trainer.wait();
  CHECK(result.stopped_by == "signal");
  const Checkpoint saved = newest(dir);
  CHECK(weights_hash(saved.learner.weights) == result.weights_hash);
  CHECK(saved.learner.clock.env_steps == result.metrics["env_steps"]);
  CHECK(saved.replay.at(0)["agent/obs"].rows() == result.metrics["env_steps"]);
  CHECK(saved.learner.clock.updates == (saved.learner.clock.env_steps - 100) / 4);
}

}  // namespace
}  // namespace troupe::test
