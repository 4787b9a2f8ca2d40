#include <cmath>
#include <set>

#include "core/run/preflight.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

/// It walks from 0 to 6, wanting 100, and pays minus the distance. A goal that is reached ends the episode.
struct Line final : Env {
  struct Args {
    double bonus = 0;
    void declare(Options& options) {
      options.add("env.args.bonus", &bonus, "Paid beside the goals' reward.");
    }
  };

  explicit Line(Args args) : bonus(static_cast<float>(args.bonus)) {}

  EnvSpec spec() const override {
    const Space number = Space::box({0}, {100});
    const Space observation =
        Space::dict({{"camera", Space::image(1, 5, 5)}, {"desired_goal", number}, {"achieved_goal", number}});
    return {.agents = {{"agent", observation, Space::discrete(2)}}, .time_limit = 6};
  }
  void reset(Rng& /*rng*/, std::span<Agent> agents) override {
    agents[0].observation[25] = 100;
    agents[0].observation[26] = 0;
  }
  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    agents[0].reward = ++agents[0].observation[26] - 100 + bonus;
  }
  bool set(const std::string& /*name*/, double value) override {
    return cost = static_cast<float>(value), true;
  }
  bool judge_goals(const GoalPairs& pairs) override {
    for (size_t i = 0; i < pairs.size(); ++i) {
      pairs.rewards[i] = -cost * std::abs(pairs.achieved(i)[0] - pairs.desired(i)[0]);
      pairs.terminated[i] = pairs.rewards[i] == 0 ? 1 : 0;
    }
    return true;
  }

  float bonus;
  float cost = 1;
};

const bool registered = register_env<Line>("test:line", "");

const Settings hindsight{"env.id=test:line",
                         "workers.envs=1",
                         "algorithm.name=dqn",
                         "replay.hindsight=0.75",
                         "algorithm.n_step=2",
                         "algorithm.gamma=0.5",
                         "algorithm.warmup_steps=0",
                         "algorithm.batch_size=4000",
                         "algorithm.fragment_steps=12",
                         "algorithm.updates_per_step=0.1"};

TEST_CASE("hindsight gives its share of steps a later goal, with that goal's rewards and end") {
  for (const char* selector : {"replay.selector=uniform", "replay.selector=prioritized"}) {
    Loop loop(make_spec(hindsight + Settings{selector}));
    const Batch data = next_draws(loop).back().data[0];
    const ObservationLayout layout(loop.spec->policies[0].agent.observation);
    const Array now = layout.unpack(data[column::observation]);
    const Array next = layout.unpack(data[column::next_observation]);
    // By place and goal: the return and the discount.
    std::map<std::pair<int, int>, Floats> found;
    double relabelled = 0;
    for (size_t row = 0; row < data.rows(); ++row) {
      const float goal = now.view<float>()[row * 27 + 25];
      CHECK(next.view<float>()[row * 27 + 25] == goal);
      found[{now.view<float>()[row * 27 + 26], goal}] = {data.view<float>(column::reward)[row],
                                                         data.view<float>(column::discount)[row]};
      relabelled += goal == 100 ? 0 : 1;
    }
    CHECK(relabelled / 4000 == doctest::Approx(0.75).epsilon(0.02));
    CHECK(found.size() == 6 + 21);
    CHECK(found[{0, 100}] == Floats{-99 - 49, 0.25});
    CHECK(found[{1, 6}] == Floats{-4 - 1.5, 0.25});
    CHECK(found[{1, 3}] == Floats{-1, 0});
    CHECK(found[{1, 2}] == Floats{0, 0});
    CHECK(found[{5, 6}] == Floats{0, 0});
  }
}

TEST_CASE("goals are judged by the curriculum's values") {
  Loop loop(make_spec(hindsight + Settings{"env.schedule.cost=0", "replay.hindsight=1"}));
  CHECK(values(next_draws(loop).back().data[0], column::reward) == Floats(4000, 0));
}

TEST_CASE("the normaliser counts achieved goals among the desired ones") {
  Loop loop(make_spec(hindsight));
  Normaliser normaliser(Encoder(loop.spec->policies[0].agent.observation).layout().vector_size());
  normaliser.add(next_draws(loop).front().new_readings[0].observations.view<float>());
  CHECK(normaliser.moments().mean(0) == doctest::Approx((100 + 2.5) / 2));
}

TEST_CASE("hindsight stops where the goals do not explain the reward") {
  Loop loop(make_spec(hindsight + Settings{"env.args.bonus=3"}));
  CHECK_HAS(error_of([&] { loop.gather(); }), "a step paid -92, and its goals are judged to be worth -95");
}

TEST_CASE("hindsight is refused without goals, or without a way to judge them") {
  const auto refusal = [](const Spec& spec) { return error_of<UsageError>([&] { check_run(*spec, {}); }); };
  const Settings settings{"algorithm.name=dqn", "replay.hindsight=0.5"};
  CHECK_HAS(refusal(make_spec(settings + Settings{"env.id=CartPole-v1"})),
            "a Dict with \"achieved_goal\", and is Box(4)");
  CHECK_HAS(refusal(make_spec(hindsight + Settings{"env.frame_stack=2"})), "a stack of frames");
  Script script = noise(1, Space::discrete(2));
  const auto with_goals = [&](const Space& achieved, const Space& desired) {
    script.agents[0].observation = Space::dict({{"achieved_goal", achieved}, {"desired_goal", desired}});
    return refusal(make_spec(script, settings));
  };
  CHECK_HAS(with_goals(Space::discrete(2), Space::discrete(2)), "it has no judge_goals()");
  CHECK_HAS(with_goals(Space::discrete(2), Space::discrete(3)), "the desired one Discrete(3)");
  CHECK_HAS(with_goals(Space::image(1, 5, 5), Space::image(1, 5, 5)), "a goal cannot be an image");
}

}  // namespace
}  // namespace troupe::test
