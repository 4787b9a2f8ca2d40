#include "core/run/best_policy.hpp"

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// Two policies whose every weight is the number of the version.
struct Contest {
  explicit Contest(const Settings& settings)
      : spec(make_spec(Settings{"algorithm.name=ppo", "model.hidden=[]", "stop.window=4"} + settings)) {}

  Weights version(int number) const {
    Weights weights{.version = {}, .clock = {number, number}, .policies = {}};
    for (const PolicySpec& policy : spec->policies)
      weights.policies.emplace_back().add("parameters",
                                          Array::of(Floats(policy.model.size(), static_cast<float>(number))));
    return weights;
  }

  /// Each policy's mean return and number of episodes.
  void play(int number, const std::vector<std::pair<double, double>>& returns) {
    best.on_candidate(version(number));
    Receipt receipt;
    for (size_t p = 0; p < returns.size(); ++p) {
      if (returns[p].second > 0)
        receipt.metrics.mean(spec->metric_prefix(p) + "episode_return", returns[p].first, returns[p].second);
    }
    best.on_episodes(receipt);
  }

  Floats versions_in(const std::optional<Checkpoint>& kept) const {
    Floats versions;
    for (const Batch& policy : unpack_weights(*spec, kept.value().learner).policies)
      versions.push_back(policy.view<float>("parameters")[0]);
    return versions;
  }

  Spec spec;
  Tally tally;
  BestPolicy best{*spec, tally, {}};
};

const Settings kinds{"env.id=host",
                     "env.kinds.a={observation={kind='box',size=1},action={kind='discrete',n=2}}",
                     "env.kinds.b={observation={kind='box',size=1},action={kind='discrete',n=2}}"};

TEST_CASE("each kind's best is by its own return, whatever the mix of episodes, and outlasts a resume") {
  Contest contest(kinds);
  contest.play(1, {{100, 40}, {0.1, 4}});
  contest.play(2, {{90, 4}, {1, 40}});
  contest.play(3, {{80, 4}, {0.5, 40}});
  const std::optional<Checkpoint> kept = contest.best.take_unsaved();
  CHECK(contest.versions_in(kept) == Floats{1, 2});

  BestPolicy resumed(*contest.spec, contest.tally, kept);
  resumed.on_not_saved();
  CHECK(contest.versions_in(resumed.take_unsaved()) == Floats{1, 2});
  Report report;
  resumed.report(report);
  CHECK(std::vector{report["a/best_return"], report["b/best_return"], report["a/best_env_steps"]} ==
        std::vector{100.0, 1.0, 1.0});
}

TEST_CASE("a kind that has had no episodes gets its last weights") {
  Contest contest(kinds);
  contest.play(1, {{100, 4}, {0, 0}});
  contest.play(2, {{50, 4}, {0, 0}});
  contest.best.on_last({{3, 3}, pack_weights(*contest.spec, contest.version(3)), {}});
  CHECK(contest.versions_in(contest.best.take_unsaved()) == Floats{1, 3});
}

TEST_CASE("where policies gain only what each other lose, the newest are the best") {
  Contest contest({"env.id=TicTacToe-v0"});
  contest.play(1, {{0.6, 4}, {-0.6, 4}});
  contest.play(2, {{-0.2, 4}, {0.2, 4}});
  contest.play(3, {{0, 4}, {0, 4}});
  CHECK(contest.versions_in(contest.best.take_unsaved()) == Floats{3, 3});
}

}  // namespace
}  // namespace troupe::test
