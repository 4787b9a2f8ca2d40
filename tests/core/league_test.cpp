#include "core/learner/league.hpp"

#include <cmath>
#include <set>

#include "core/rollout/match.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

/// One move each, and the higher wins. Each agent observes its own number.
Script duel(size_t agents = 2) {
  Script script{.play =
                    [](const Moment& m) {
                      for (size_t i = 0; i < m.agents.size(); ++i) {
                        m.agents[i].observation[0] = static_cast<float>(i);
                        if (m.time > 0) m.agents[i].reward = m.agents[i].action[0];
                      }
                    },
                .time_limit = 1,
                .agents = {}};
  for (size_t i = 0; i < agents; ++i)
    script.agents.push_back(Script::agent(fmt::format("{}_{}", i % 2 == 0 ? "red" : "blue", i)));
  return script;
}

const Settings league{"algorithm.name=ppo",         "model.hidden=[]", "model.normalize_observations=false",
                      "league.every_env_steps=100", "league.size=3",   "algorithm.fragment_steps=40"};

Batch games(int64_t opponent, const std::vector<double>& scores) {
  Batch batch;
  batch.add("opponent", Array::of(std::vector(scores.size(), opponent)));
  batch.add("score", Array::of(scores));
  return batch;
}

struct Pool {
  void reach(int64_t env_steps) {
    pool.follow({env_steps}, [&] {
      Batch weights;
      weights.add("parameters", Array::zeros(DType::f32, {spec->policies[0].model.acting_size()}));
      return weights;
    });
  }

  double rating_after(const Batch& played) {
    Metrics metrics;
    pool.count(played, metrics);
    return metrics["elo"];
  }

  std::map<int64_t, double> shares() const {
    std::map<int64_t, double> drawn;
    for (int64_t i = 0; i < 10'000; ++i) drawn[pool.draw({0, i})["env_steps"].value<int64_t>()] += 1e-4;
    return drawn;
  }

  Spec spec = make_spec(duel(), league);
  League pool{*spec};
};

TEST_CASE("the rating moves by Elo's rule, against each snapshot's own") {
  Pool own;
  own.reach(0);
  CHECK(own.rating_after(games(0, {1})) == 1001);
  // One point ahead, the expected score is 0.501439.
  CHECK(own.rating_after(games(0, {0})) == doctest::Approx(1001 - 2 * 0.5014391).epsilon(1e-9));
  const double ahead = own.rating_after(games(0, std::vector(100, 1.0)));
  own.reach(100);
  CHECK(own.rating_after(games(100, {0.5})) == ahead);
  CHECK(own.rating_after(games(55, {1})) == ahead);
}

TEST_CASE("snapshots are drawn by the square of their score, and a full pool loses the weakest") {
  Pool own;
  for (const int64_t steps : {0, 99, 130, 199, 200}) own.reach(steps);
  own.rating_after(games(0, std::vector(2000, 0.0)));
  own.rating_after(games(130, std::vector(2000, 1.0)));
  auto shares = own.shares();
  CHECK(shares.size() == 3);
  CHECK(shares[0] == doctest::Approx(1 / 1.26).epsilon(0.01));
  CHECK(shares[130] == doctest::Approx(0.01 / 1.26).epsilon(0.003));
  CHECK(shares[200] == doctest::Approx(0.25 / 1.26).epsilon(0.01));

  own.reach(300);
  CHECK(!own.shares().contains(130));
  Pool resumed;
  resumed.pool.restore(own.pool.state());
  CHECK(resumed.shares() == own.shares());
  CHECK(resumed.rating_after({}) == own.rating_after({}));
  CHECK_HAS(error_of([&] {
              League(*make_spec(duel(), league + Settings{"model.hidden=[3]"})).restore(own.pool.state());
            }),
            "does not fit");
}

TEST_CASE("a snapshot plays the other side, and only the policy's steps are learnt from") {
  const Settings teams{"league.teams=['red_*', 'blue_*']"};
  for (const size_t agents : {2, 4}) {
    Loop loop(make_spec(duel(agents), league + teams + Settings{"league.self_play=0"}));
    loop.pin({{"policy.0.bias", {50, 0}}});
    // The pool keeps the first weights, which choose 0. These choose 1.
    LearnerState state = loop.path.state();
    Batch without;
    for (const auto& [name, array] : state.optimiser.columns()) {
      if (!name.starts_with("main/league/")) without.add(name, array);
    }
    state.optimiser = without;
    loop.restore(state);
    loop.pin({{"policy.0.bias", {0, 50}}});

    for (const Fragment& fragment : {loop.sample(), sample_centrally(*loop.spec, loop.weights, "cpu")[0]}) {
      const Batch& steps = fragment.trajectories[0];
      CHECK(of_steps(steps, column::action) == Floats(20 * agents, 1));
      const Floats seats = of_steps(steps, column::observation);
      CHECK(std::set(seats.begin(), seats.end()).size() == agents);
      CHECK(values<double>(fragment.games, "score") == std::vector(40, 1.0));
      CHECK(fragment.episodes[0].total_return == static_cast<double>(agents) / 2);
    }
  }

  Loop alone(make_spec(duel(), league + Settings{"league.self_play=1"}));
  const Fragment fragment = alone.sample();
  CHECK(of_steps(fragment.trajectories[0], column::action).size() == 80);
  CHECK(fragment.games.rows() == 0);
}

TEST_CASE("a league that cannot be played is refused") {
  const auto refusal = [](size_t agents, const Settings& settings) {
    return error_of<UsageError>([&] { make_spec(duel(agents), league + settings); });
  };
  CHECK_HAS(refusal(1, {}), "needs two sides");
  CHECK_HAS(refusal(2, {"env.copies=2"}), "one game in each environment");
  CHECK_HAS(refusal(2, {"policies.other.agents=*"}), "has no agents");
  CHECK_HAS(refusal(2, {"league.teams=['*', 'red_*']"}), "is in 2 teams");
  CHECK_HAS(refusal(2, {"league.teams=['*', 'green_*']"}), "in the team \"green_*\"");
  CHECK_HAS(refusal(2, {"stop.no_improvement=3"}), "plays itself");
}

TEST_CASE("a match gives each contestant each side") {
  // The first chooses 1 only as agent 1, and the second, with a model of its own, always chooses 1 or always
  // 0.
  Loop first(make_spec(duel(), league));
  first.pin({{"policy.0.bias", {25, 0}}, {"policy.0.weight", {0, 50}}});
  Loop second(make_spec(duel(), league + Settings{"model.lstm=2"}));
  Match match(*first.spec, first.weights, {.games = 10});
  const auto against = [&](const Floats& bias) {
    second.pin({{"policy.0.bias", bias}});
    const auto [wins, draws, losses, distinct] =
        match.play({*first.spec, first.weights}, {*second.spec, second.weights});
    return std::vector{wins, draws, losses, distinct};
  };
  CHECK(against({0, 50}) == std::vector<size_t>{0, 5, 5, 2});
  CHECK(against({50, 0}) == std::vector<size_t>{5, 5, 0, 2});
  CHECK_HAS(error_of([&] { match.check(*make_spec(duel(3), league)); }), "its agents or their spaces");
}

TEST_CASE("ratings put odds of ten to one 400 points apart") {
  // With the added draw these are 100 to 10, 100 to 10 and 100 to 1.
  const std::vector<double> ratings = elo_ratings({{0, 99.5, 99.5}, {9.5, 0, 99.5}, {0.5, 9.5, 0}});
  CHECK_NEAR(Floats(ratings.begin(), ratings.end()), {1400, 1000, 600});
}

}  // namespace
}  // namespace troupe::test
