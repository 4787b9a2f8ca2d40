// Observations that are sets of entities, or choices among very many.

#include <set>

#include <nlohmann/json.hpp>

#include "core/data/space_json.hpp"
#include "core/envs/spec_json.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Space point = Space::box({-9, -9}, {9, 9});

Script observing(const Space& space, const std::function<void(const Moment&)>& play) {
  return {.play = play, .time_limit = 5, .agents = {{"agent", space, Space::box({-1}, {1})}}};
}

TEST_CASE("a policy sees a set's entities, and neither their order nor the empty places") {
  const Script script = observing(Space::sequence(point, 4), [](const Moment& m) {
    const std::span<float> seen = m.agent().observation;
    for (size_t i = 1; i < seen.size(); ++i) seen[i] = static_cast<float>(i) * m.rng.normal();
    seen[0] = static_cast<float>(m.rng.below(5));
    m.agent().reward = seen[1];
  });
  for (const char* sets : {"model.sets=attention", "model.sets=pooling"}) {
    Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.epochs=1", "model.hidden=[8]", sets}));
    loop.round();
    const auto policy = loop.spec->algorithm().make_policy({loop.spec->policies[0]});
    policy->load(unpack_weights(*loop.spec, loop.path.state()).policies[0], {});
    const auto value_of = [&](const Floats& observation) {
      Decisions decisions = policy->make_decisions(1);
      decisions.rows = 1;
      std::ranges::copy(std::as_bytes(std::span(observation)), decisions.observations.begin());
      return policy->explain(decisions).view<float>("value")[0];
    };
    const auto value = doctest::Approx(value_of({3, 1, 2, 3, 4, -5, 6, 0, 0})).epsilon(1e-5);
    CHECK(value_of({3, -5, 6, 1, 2, 3, 4, 0, 0}) == value);
    CHECK(value_of({3, 1, 2, 3, 4, -5, 6, 8, -7}) == value);
    CHECK(value_of({3, 2, 1, 3, 4, -5, 6, 0, 0}) != value);
    CHECK(value_of({4, 1, 2, 3, 4, -5, 6, 0, 0}) != value);
    CHECK(std::isfinite(value_of(Floats(9))));
  }
}

TEST_CASE("a set past its limit is an error that names the setting") {
  const Space space = Space::dict({{"cars", Space::sequence(point)}});
  const Script script = observing(space, [](const Moment& m) { m.agent().observation[0] = 65; });
  CHECK_HAS(error_of([&] { Loop(make_spec(script, {"algorithm.name=ppo"})).sample(); }),
            "\"cars\" that has 65 entities, and the Sequence's limit is 64; raise env.max_entities");
}

TEST_CASE("a Sequence is described and read as JSON") {
  const auto described = nlohmann::json::parse(
      R"({"kind": "sequence", "max_entities": 2, "entity": {"kind": "discrete", "n": 3, "start": 5}})");
  const Space space = space_from_json(described, "it");
  CHECK(space_to_json(space) == described);
  const auto read = [&](const char* text) {
    const Array value = value_from_json(nlohmann::json::parse(text), space, "obs");
    return Floats(value.view<float>().begin(), value.view<float>().end());
  };
  CHECK(read("[7]") == Floats{1, 2, 0});
  CHECK(read("[]") == Floats{0, 0, 0});
  CHECK_HAS(error_of([&] { read("[5, 6, 7]"); }), "has 3 entities");
  CHECK_HAS(error_of([&] { Space::sequence(space); }), "cannot be Sequence(up to 2 of Discrete(3))");
  CHECK(Space::sequence(Space::box({1}, {2}), 2).objection(Floats{1, 2, 0}).empty());
  CHECK_HAS(Space::sequence(Space::box({1}, {2}), 2).objection(Floats{2, 2, 0}), "outside [1, 2]");
}

TEST_CASE("a choice among very many is embedded, and an update moves only the rows that it saw") {
  const auto id = std::make_shared<float>(49'999);
  const Script script = observing(Space::discrete(50'000), [id](const Moment& m) {
    m.agent().observation[0] = *id;
    m.agent().reward = m.rng.normal();
  });
  Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.epochs=2", "algorithm.fragment_steps=16"}));
  CHECK(loop.spec->policies[0].model.size() < 50'000 * 33);
  const auto rows_that_move = [&] {
    const auto table = [&] { return values(loop.path.state().weights, "agent/model/embedding.50000"); };
    const Floats before = table();
    loop.round();
    const Floats after = table();
    std::set<size_t> rows;
    for (size_t i = 0; i < before.size(); ++i) {
      if (before[i] != after[i]) rows.insert(i / 32);
    }
    return std::vector(rows.begin(), rows.end());
  };
  CHECK(rows_that_move() == std::vector<size_t>{49'999});
  *id = 7;
  loop.round();
  CHECK(rows_that_move() == std::vector<size_t>{7});
}

TEST_CASE("fewer choices stay one-hot, as do those of an earlier version's config") {
  const auto inputs = [](size_t choices, const char* version) {
    const Script script = observing(Space::discrete(choices), [](const Moment&) {});
    return make_spec(script, {"algorithm.name=ppo", version})->policies[0].model.trunk().outputs;
  };
  CHECK(inputs(1024, "config_version=3") == 1024);
  CHECK(inputs(1025, "config_version=3") == 32);
  CHECK(inputs(1025, "config_version=2") == 1025);
}

}  // namespace
}  // namespace troupe::test
