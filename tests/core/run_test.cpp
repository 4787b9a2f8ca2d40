#include <fstream>

#include "core/run/memory_estimate.hpp"
#include "core/run/safetensors.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

Checkpoint example(int64_t env_steps) {
  Checkpoint checkpoint{.config = "seed = 1\n"};
  checkpoint.tally = {
      .generation = 2, .seconds = 0.1, .env_steps = env_steps, .window = {{1.5, 3, 0}}, .totals = {{"a", 2}}};
  checkpoint.learner.clock = {env_steps, 7};
  checkpoint.learner.weights.add("agent/model/w", Array::of(Floats{1, 2, 3}));
  checkpoint.learner.optimiser.add("agent/steps", Array::scalar<int64_t>(7));
  checkpoint.replay.emplace_back().add("flags", Array::of(std::vector<uint8_t>{1, 2, 3}));
  return checkpoint;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  return names;
}

TEST_CASE("a checkpoint reads back whole, and only the newest are kept") {
  const TempDir dir;
  const CheckpointStore store(dir.path);
  create_folder(dir.path / "checkpoints/000001.partial");
  for (const int64_t steps : {10L, 20L, 5'000'000'000L}) store.save(example(steps), 2);
  CHECK(names_in(dir.path / "checkpoints") == Settings{"000003", "000004"});
  const Checkpoint saved = store.newest_whole(Load::everything).checkpoint.value();
  const Checkpoint expected = example(5'000'000'000);
  CHECK(saved.config == expected.config);
  CHECK(saved.tally.seconds == 0.1);
  CHECK(saved.tally.window.at(0).total_return == 1.5);
  CHECK(saved.tally.totals.at("a") == 2);
  CHECK((saved.learner.clock == expected.learner.clock));
  CHECK((saved.learner.weights == expected.learner.weights));
  CHECK((saved.learner.optimiser == expected.learner.optimiser));
  CHECK((saved.replay == expected.replay));
}

TEST_CASE("damage to any file is found, and the older checkpoint is used") {
  const std::map<std::string, std::function<void(const fs::path&)>> damages{
      {"removed", [](const fs::path& file) { fs::remove(file); }},
      {"cut", [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); }},
      {"flipped", [](const fs::path& file) { std::fstream(file).seekp(-2, std::ios::end).put('\x55'); }}};
  for (const char* name : {"manifest.json", "config.toml", "progress.json", "weights.safetensors",
                           "optimiser.safetensors", "replay-0.safetensors"}) {
    for (const auto& damage : damages) {
      CAPTURE(name);
      CAPTURE(damage.first);
      const TempDir dir;
      const CheckpointStore store(dir.path);
      store.save(example(10), 3);
      damage.second(store.save(example(20), 3) / name);
      const auto search = store.newest_whole(Load::weights);
      CHECK(search.checkpoint.value().tally.env_steps == 10);
      REQUIRE(search.skipped.size() == 1);
      CHECK_HAS(search.skipped[0].reason, fs::path(name).stem().string());
    }
  }
}

TEST_CASE("a checkpoint that the system cannot read is not taken for a damaged one") {
  const TempDir dir;
  const fs::path file = CheckpointStore(dir.path).save(example(10), 3) / "weights.safetensors";
  fs::remove(file);
  fs::create_symlink(file, file);
  CHECK_HAS(error_of([&] { CheckpointStore(dir.path).newest_whole(Load::weights); }), "Too many levels");
}

TEST_CASE("a newer format is refused by name, not skipped") {
  const TempDir dir;
  replace_file(CheckpointStore(dir.path).save(example(10), 3) / "manifest.json", R"({"format": 2})");
  CHECK_HAS(error_of<UsageError>([&] { CheckpointStore(dir.path).newest_whole(Load::weights); }),
            "of format 2");
}

TEST_CASE("a safetensors header cannot point outside its file") {
  const auto refusal = [](std::string header) {
    header.resize(120, ' ');
    const std::string file = std::string("\x78\0\0\0\0\0\0\0", 8) + header + "12345678";
    return error_of([&] { parse_safetensors(Array::of(file)); });
  };
  CHECK(refusal(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})") == "nothing was thrown");
  CHECK_HAS(refusal(R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,12]}})"), "do not fit");
  CHECK_HAS(refusal(R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,8]}})"), "do not fit");
  CHECK_HAS(refusal(R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})"),
            "too large");
  CHECK_HAS(refusal("[[["), "not well formed");
}

TEST_CASE("a shared array cannot be changed") {
  Array array = Array::of(Floats{1});
  const Batch sent = [&] {
    Batch batch;
    batch.add("a", array);
    return batch;
  }();
  CHECK_HAS(error_of([&] { array.edit<float>(); }), "while it is shared");
  CHECK_HAS(error_of([&] { sent.view<double>("a"); }), "holds F32 where F64 was expected");
}

Receipt episodes(const std::vector<double>& returns) {
  Receipt receipt;
  for (const double total : returns) {
    receipt.episodes.push_back({total, 1, 0});
    receipt.metrics.mean("logged", total);
  }
  return receipt;
}

TEST_CASE("means are over episodes, not over workers") {
  const auto config = make_config({"env.id=CartPole-v1", "algorithm.name=ppo"});
  Progress progress(*config, {});
  progress.add(episodes({0}));
  progress.add(episodes({4, 4, 4}));
  const Report report = progress.report({});
  CHECK(report["episode_return"] == 3);
  CHECK(report["logged"] == 3);
  CHECK_HAS(progress.report({}).to_json(), "\"logged\":null");
  CHECK(progress.latest()["logged"] == 3);
}

TEST_CASE("the return stops a run only over a full window of the latest episodes") {
  const auto config =
      make_config({"env.id=CartPole-v1", "algorithm.name=ppo", "stop.episode_return=10", "stop.window=3"});
  Progress progress(*config, {});
  progress.add(episodes({-100, 200}));
  CHECK(progress.stop_reason() == "");
  progress.add(episodes({-200, 20, 5}));
  CHECK(progress.stop_reason() == "");
  progress.add(episodes({5}));
  CHECK(progress.stop_reason() == "episode_return");
}

TEST_CASE("credit that was written off and then arrives is counted once") {
  CreditLedger ledger;
  const Credit late = ledger.issue(0, {});
  ledger.issue(0, {});
  ledger.issue(1, {});
  CHECK(ledger.write_off(0, "worker_hung").size() == 2);
  CHECK(!ledger.settle(late, ""));
  CHECK(ledger.accepted() == 1);
  CHECK(ledger.outstanding() == 1);
  CHECK(ledger.dropped().at("worker_hung") == 1);
}

TEST_CASE("a replay table that cannot fit is refused before anything starts") {
  const Spec spec = make_spec(noise(100'000, Space::discrete(2)),
                              {"algorithm.name=dqn", "replay.capacity=1e9", "model.hidden=[]"});
  const TempDir dir;
  CHECK_HAS(error_of<UsageError>([&] { train(spec, dir.path / "run"); }), "lower \"replay.capacity\"");
  CHECK(!fs::exists(dir.path / "run"));
}

}  // namespace
}  // namespace troupe::test
