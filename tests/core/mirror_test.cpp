#include "core/mirror/mirror.hpp"

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/mirror/restoring.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/memory_store.hpp"

namespace troupe::test {
namespace {

struct Machines {
  Machines() {
    settings.renewal_seconds = 1e-3;
    settings.patience_seconds = 30;
  }

  fs::path disk(const char* name) const { return dir.path / name; }

  void save(const char* name, int64_t steps, const char* within = "") const {
    Checkpoint checkpoint;
    checkpoint.config = spec->config().to_toml();
    checkpoint.tally.env_steps = steps;
    checkpoint.learner = UpdatePath(*spec, {}, 0).state();
    CheckpointStore(disk(name) / within).save(checkpoint, 1);
    replace_file(disk(name) / "metrics.jsonl", fmt::format("{}\n", steps));
  }

  std::unique_ptr<Mirror> mirror(const char* name) const {
    return std::make_unique<Mirror>(std::make_shared<Folder>(disk(name)), settings);
  }

  static Mirrored copy(Mirror& mirror, bool is_last = false) {
    mirror.want({0, is_last});
    while (true) {
      if (const auto outcome = mirror.advance()) return *outcome;
    }
  }

  /// The steps that a resume there goes on from; -1 for none.
  int64_t resume(const char* name) {
    consult_mirror(settings, disk(name), true, [this](Severity, const std::string& text) { logged += text; });
    const auto saved = CheckpointStore(disk(name)).newest_whole(Load::everything).checkpoint;
    return saved ? saved->tally.env_steps : -1;
  }

  std::string refusal(const char* name, bool resumes) {
    return error_of<UsageError>(
        [&] { consult_mirror(settings, disk(name), resumes, [](Severity, const std::string&) {}); });
  }

  TempDir dir;
  MemoryStore store;
  Spec spec = make_spec({"env.id=CartPole-v1", "algorithm.name=ppo", "model.hidden=[2]",
                         "checkpoint.mirror=store:run", "checkpoint.keep=1"});
  MirrorSettings settings{spec->config()};
  std::string logged;
};

TEST_CASE("wherever a copy is cut short, an empty disk gets the old checkpoint or the new") {
  std::set<int64_t> seen;
  for (int steps = 0; !seen.contains(-200); ++steps) {
    Machines m;
    m.save("a", 100);
    m.save("a", 90, best_folder_name);
    REQUIRE(m.copy(*m.mirror("a")).error == "");
    m.save("a", 200);
    int left = steps;
    m.store.may_step = [&] { return left-- > 0 || (fail("the power is cut"), false); };
    const bool has_finished = m.copy(*m.mirror("a")).error.empty();
    m.store.may_step = [] { return true; };
    for (const auto& [path, file] : m.store.files) {
      if (path.ends_with(manifest_name))
        CHECK(m.store.files.contains(fs::path(path).replace_filename("weights.safetensors")));
    }
    const int64_t restored = m.resume("b");
    seen.insert(has_finished ? -restored : restored);
    CHECK(CheckpointStore(m.disk("b") / best_folder_name)
              .newest_whole(Load::weights)
              .checkpoint.value()
              .tally.env_steps == 90);

    m.save("b", 300);
    CHECK(m.copy(*m.mirror("b"), true).error == "");
    CHECK(m.resume("c") == 300);
    CHECK(read_text(m.disk("c") / "metrics.jsonl", 99) == "300\n");
    const auto is_checkpoint = [](const auto& file) {
      return file.first.starts_with("checkpoints/") && file.first.ends_with("/progress.json");
    };
    CHECK(std::ranges::count_if(m.store.files, is_checkpoint) == 1);
    REQUIRE(steps < 1000);
  }
  CHECK(seen == std::set<int64_t>{100, 200, -200});
}

TEST_CASE("a mirror has one writer") {
  Machines m;
  m.save("a", 100);
  const auto first = m.mirror("a");
  REQUIRE(m.copy(*first).error == "");
  CHECK_HAS(m.refusal("fresh", false), "it holds another run");
  m.save("other", 5);
  CHECK_HAS(m.refusal("other", true), "it holds another run");
  CHECK(m.copy(*m.mirror("other")).is_hopeless);

  SUBCASE("while it renews its lease") {
    m.store.files["lease.json"] = R"({"writer": "w", "seconds": 30, "until": 30})";
    m.store.may_step = [&] {
      if (m.store.now() > 10) m.store.files["lease.json"] = R"({"writer": "w", "seconds": 30, "until": 40})";
      return true;
    };
    CHECK_HAS(error_of([&] { m.resume("b"); }), "another run is using the mirror");
    CHECK(lacks_checkpoints(m.disk("b")));
  }
  SUBCASE("one that was taken for dead is shut out") {
    CHECK(m.resume("b") == 100);
    m.save("a", 150);
    const auto before = m.store.files;
    CHECK_HAS(m.copy(*first).error, "a run that has gone on without this folder");
    CHECK(m.store.files == before);
    CHECK_HAS(m.refusal("a", true), "use --resume with an empty --out");
  }
  SUBCASE("of a folder and its copy") {
    fs::copy(m.disk("a"), m.disk("copy"), fs::copy_options::recursive);
    CHECK(m.resume("copy") == 100);
    CHECK(m.copy(*m.mirror("copy")).error == "");
    CHECK_HAS(m.refusal("a", true), "gone on without this folder");
  }
}

TEST_CASE("a mirror leaves other files alone") {
  Machines m;
  m.store.files = {{"checkpoints/000001/notes.txt", "mine"}};
  CHECK_HAS(m.refusal("a", false), "choose an empty place");
  m.save("a", 100);
  CHECK(m.copy(*m.mirror("a")).is_hopeless);
  CHECK(m.store.files.size() == 1);
}

TEST_CASE("a damaged checkpoint in a mirror is skipped, and never taken for none") {
  Machines m;
  m.settings.keep = 2;
  for (const int64_t steps : {100, 200}) m.save("a", steps), m.copy(*m.mirror("a"), true);
  m.store.files.at("checkpoints/000002/weights.safetensors").back() ^= 1;
  CHECK(m.resume("b") == 100);
  CHECK_HAS(m.logged, "has a damaged checkpoints/000002");
  m.store.files.at("checkpoints/000001/optimiser.safetensors").back() ^= 1;
  CHECK_HAS(m.refusal("c", true), "every checkpoint there is damaged");
}

TEST_CASE("an outage delays a resume on an empty disk, and no other start") {
  Machines m;
  m.save("a", 100);
  m.copy(*m.mirror("a"), true);
  m.store.may_step = [&] { return m.store.now() > 50 || (fail("no route"), false); };
  CHECK(m.resume("a") == 100);
  CHECK(m.store.now() == 0);
  CHECK_HAS(error_of([&] { m.resume("b"); }), "without it the run would start afresh: no route");
  CHECK(m.resume("b") == 100);
}

}  // namespace
}  // namespace troupe::test
