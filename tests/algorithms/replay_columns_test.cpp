// Columns that `act` defines, on their way through replay to the loss.

#include <troupe/algorithm.hpp>

#include "core/replay/saved_shard.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// It records twice and thrice its observation, and reports how far they are from that when they come back.
class Remembering final : public GraphAlgorithm {
 public:
  void declare(Options& o) override {
    o.add("algorithm.columns", &replay_.columns, "").or_empty();
    replay_.declare(o);
    demonstrations_.declare_as_demonstrations(o);
  }
  DataPlan plan(const Config& /*config*/) const override {
    return replay_plan(replay_, 7, false, demonstrations_);
  }
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return ActorCriticOptions{.has_value = false}.model(config, agent);
  }
  Value act(Graph& g, bool explore) const override {
    g.define("multiples", multiples(g));
    return sample_action(g, explore);
  }
  Training training() const override { return {.groups = {{}}, .replay = &replay_}; }
  void loss(Graph& g) const override {
    g.minimise(action_distribution(g).entropy());
    g.prioritise(g.observation());
    g.report("mismatch", sum(abs(g.column("multiples", 2) - multiples(g))));
    g.report("recorded", g.column(column::log_prob));
  }

 private:
  static Value multiples(Graph& g) { return g.observation() * g.constant({2, 3}); }

  ReplayPlan replay_{.capacity = 30,
                     .n_step = 2,
                     .batch_size = 9,
                     .warmup_steps = 0,
                     .columns = {"multiples", column::log_prob}};
  OfflinePlan demonstrations_;
};

const bool registered = register_algorithm<Remembering>("test:remembering", "");

Spec remembering(const Settings& settings) {
  return make_spec(noise(1, Space::discrete(2)), Settings{"algorithm.name=test:remembering"} + settings);
}

TEST_CASE("declared columns stay with their steps through eviction and a checkpoint") {
  for (const std::string selector : {"uniform", "prioritized"}) {
    Loop loop(remembering({"replay.selector=" + selector}));
    for (int round = 0; round < 9; ++round) loop.round();
    const Metrics metrics = loop.path.take_metrics();
    CHECK(metrics["mismatch"] == 0);
    CHECK(metrics["recorded"] == doctest::Approx(std::log(0.5)).epsilon(0.05));

    const Batch saved = loop.shard.state();
    check_saved_shard(*loop.spec, saved);
    const std::unique_ptr<Table> table = make_table(loop.spec->plan, loop.spec->policies[0].agent, nullptr);
    table->append(saved.section("agent"));
    Rng rng(1);
    const Batch drawn = table->draw(3, {}, rng);
    Floats expected;
    for (const float seen : values(drawn, column::observation))
      expected.insert(expected.end(), {2 * seen, 3 * seen});
    CHECK(expected.size() == 54);
    CHECK(values(drawn, "multiples") == expected);
  }
}

TEST_CASE("a column that is not both defined and stored is named before training") {
  const auto refusal = [](const std::string& setting) {
    return error_of([&] { Loop(remembering({setting})); });
  };
  CHECK_HAS(refusal("algorithm.columns=['multiples']"),
            "\"log_prob\" of act; list it in ReplayPlan::columns");
  CHECK_HAS(refusal("algorithm.columns=['multiples', 'log_prob', 'other']"),
            "\"other\", which act does not define");
  CHECK_HAS(refusal("offline.path=shown"), "which a data set does not have");
}

}  // namespace
}  // namespace troupe::test
