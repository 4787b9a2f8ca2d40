#include <numeric>

#include "core/offline/data_set.hpp"
#include "core/offline/loading.hpp"
#include "core/replay/step_store.hpp"
#include "core/support/machine.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const AgentSpec agent = Script::agent("agent", 1, Space::box({10}, {14}));

/// Episodes of 3 steps (terminal), 2 (timed out) and 1 (the file ends).
Batch three_episodes(const std::map<std::string, Array>& changes = {}) {
  std::map<std::string, Array> columns{{"obs", Array::of(Floats{0, 1, 2, 100, 101, 200})},
                                       {"next_obs", Array::of(std::vector<double>{1, 2, 3, 101, 102, 201})},
                                       {"action", Array::of(std::vector<int64_t>{10, 11, 12, 13, 14, 12})},
                                       {"reward", Array::of(Floats(6, 1))},
                                       {"terminated", Array::of(std::vector<uint8_t>{0, 0, 1, 0, 0, 0})},
                                       {"truncated", Array::of(std::vector<uint8_t>{0, 0, 0, 0, 1, 0})}};
  for (const auto& [name, array] : changes) columns[name] = array;
  Batch table;
  for (const auto& [name, array] : columns) {
    if (array.rows() > 0) table.add(name, array);
  }
  return table;
}

Batch transitions(const DataSet& data) {
  StepStore store(agent, data.steps);
  store.insert(data.trajectory);
  std::vector<size_t> slots(store.size());
  std::iota(slots.begin(), slots.end(), 0);
  return store.gather(slots, 1, 1);
}

TEST_CASE("no transition joins two episodes") {
  // Even a missing flag does not join them, where the observations show the break.
  for (const Batch& table : {three_episodes(), three_episodes({{"truncated", Array::of(Floats(6))}})}) {
    const DataSet data = to_data_set({table}, agent);
    CHECK(data.episodes == 3);
    CHECK(data.mean_return == 2);
    CHECK(data.dropped.empty());
    CHECK(values(transitions(data), column::next_observation) == Floats{1, 2, 3, 101, 102, 201});
    CHECK(values(transitions(data), column::discount) == Floats{1, 1, 0, 1, 1, 1});
    CHECK(values(transitions(data), column::action) == Floats{-1, -0.5, 0, 0.5, 1, 0});
  }
}

TEST_CASE("without next observations, steps whose outcome is unknown are dropped and reported") {
  const Batch table = three_episodes({{"next_obs", Array()}});
  const Batch kept = transitions(to_data_set({table}, agent));
  CHECK(values(kept, column::observation) == Floats{0, 1, 2, 100});
  CHECK(values(kept, column::discount) == Floats{1, 1, 0, 1});
  CHECK(values(kept, column::next_observation).back() == 101);
  CHECK(values(transitions(to_data_set({table}, agent, {.needs_outcomes = false})), column::observation) ==
        Floats{0, 1, 2, 100, 101, 200});

  const TempDir dir;
  write_data_set(dir.path / "data", table, "any");
  const Run run = train(
      make_spec({.play = [](const Moment&) {}, .time_limit = 1, .agents = {agent}},
                {"algorithm.name=iql", "stop.updates=3", "offline.path=" + (dir.path / "data").string()}));
  CHECK_HAS(run.warnings.at(0), "dropped 2 steps");
  CHECK(run.result.metrics["updates"] == 3);
}

TEST_CASE("data that does not fit is refused, with its column and row") {
  const auto refusal = [](const char* name, const Array& array) {
    return error_of([&] { to_data_set({three_episodes({{name, array}})}, agent); });
  };
  CHECK(refusal("reward", Array()) == "it has no column \"reward\"");
  CHECK(refusal("reward", Array::of(Floats{1, 1, NAN, 1, 1, 1})) == "the column \"reward\" has nan in row 2");
  CHECK(refusal("next_obs", Array::of(std::vector<double>{1, 1e39, 1, 1, 1, 1})) ==
        "the column \"next_obs\" has 1e+39 in row 1");
  CHECK_HAS(refusal("action", Array::of(Floats{10, 15, 10, 10, 10, 10})),
            "row 1 of the column \"action\" has 15");
  CHECK_HAS(refusal("obs", Array::zeros(DType::f32, {6, 2})),
            "\"obs\" has 6 rows of 2 numbers, where 6 rows of 1 are needed");
  CHECK_HAS(refusal("terminated", Array::of(Floats(5))), "\"terminated\" has 5 rows");
}

TEST_CASE("a column of row numbers that holds none is passed over") {
  for (const double row : {-1.0, 1e300, std::nan("")}) {
    const Batch table = three_episodes(
        {{"reward", Array::of(Floats{1, 1, NAN, 1, 1, 1})}, {"row", Array::of(std::vector<double>(6, row))}});
    CHECK_HAS(error_of([&] { to_data_set({table}, agent); }), "in row 2");
  }
}

TEST_CASE("a data set that is cut short or past the limits is refused") {
  const TempDir dir;
  const fs::path file = dir.path / "data";
  const Spec spec = make_spec({.play = [](const Moment&) {}, .agents = {agent}},
                              {"algorithm.name=bc", "offline.path=" + file.string()});
  const auto refusal = [&] {
    return error_of<UsageError>([&] { load_offline_data(*spec, [](Severity, const std::string&) {}); });
  };
  write_data_set(file, three_episodes(), "any");
  for (size_t size = fs::file_size(file); size-- > 0;) {
    fs::resize_file(file, size);
    CHECK_HAS(refusal(), "cannot use the data set");
  }
  fs::resize_file(file, static_cast<size_t>(memory_limit() / 4) + 1);
  CHECK_HAS(refusal(), "a quarter of this machine's memory");
  // Steps can take far more room than their file does.
  write_data_set(file, three_episodes({{"obs", Array(DType::u8, {size_t{1} << 40, 0})}}), "any");
  CHECK_HAS(refusal(), "half of this machine's memory");
}

TEST_CASE("a recording has exactly its steps, in whole episodes however long") {
  const Script script{
      .play =
          [](const Moment& m) { m.agent().observation[0] = m.agent().reward = static_cast<float>(m.time); },
      .time_limit = 600,
      .agents = {agent}};
  const Batch table = random_table(script, 1000);
  CHECK(table.rows() == 1000);
  CHECK(values(table, column::next_observation) == values(table, column::reward));
  CHECK(std::ranges::min(values(table, column::action)) >= 10);
  const auto truncated = values<uint8_t>(table, column::truncated);
  CHECK(std::ranges::count(truncated, 1) == 2);
  CHECK(truncated[599] + truncated[999] == 2);
  CHECK(to_data_set({table}, agent).episodes == 2);
}

}  // namespace
}  // namespace troupe::test
