// Observations that are sets of entities, or choices among very many.

#include <set>

#include <nlohmann/json.hpp>

#include "core/data/space_json.hpp"
#include "core/envs/spec_json.hpp"
#include "core/run/inheritance.hpp"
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
  CHECK_HAS(error_of([&] { read("[5, 6, 7, 7]"); }), "has 4 entities");
  CHECK(read("[1, 7, 5]") == read("[7]"));
  CHECK_HAS(error_of([&] { read("[5.5]"); }), "has 5.5 at index 1");
  const Array stacked =
      value_from_json(nlohmann::json::parse(R"({"a": [1, 0], "b": [[2, 3], [4, 5]]})"),
                      Space::sequence(Space::dict({{"a", Space::discrete(2)}, {"b", point}}), 2), "obs");
  CHECK((stacked == Array::of(Floats{2, 1, 2, 3, 0, 4, 5})));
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

TEST_CASE("published embeddings are the learner's, though only the rows that moved are copied") {
  const Script script = observing(Space::discrete(2000), [](const Moment& m) {
    m.agent().observation[0] = static_cast<float>(m.rng.below(2000));
    m.agent().reward = m.rng.normal();
  });
  Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.epochs=1", "algorithm.fragment_steps=16"}));
  const LearnerState first = loop.path.state();
  const Weights held = loop.weights;
  const Floats as_held = values(held.policies[0], "parameters");
  for (int round = 0; round < 8; ++round) {
    if (round == 5) loop.restore(first);
    loop.round();
    const Floats published = values(loop.weights.policies[0], "parameters");
    Floats whole = values(loop.path.whole_weights().policies[0], "parameters");
    whole.resize(published.size());
    CHECK((published == whole));
  }
  CHECK((values(held.policies[0], "parameters") == as_held));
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

TEST_CASE("a run that takes over a one-hot model is still one-hot when its config is read again") {
  const Script script = observing(Space::discrete(2000), [](const Moment&) {});
  const Spec spec =
      adopt(make_spec(script, {"algorithm.name=ppo"}), {{"model.largest_one_hot", "16777216", ""}});
  CHECK(RunSpec::revise(spec, Config::parse(spec->config().to_toml(), "saved"))
            ->policies[0]
            .model.trunk()
            .empty());
  CHECK(Space::discrete(2000).one_hot_up_to(10).plain() == Space::discrete(2000));
}

}  // namespace
}  // namespace troupe::test
