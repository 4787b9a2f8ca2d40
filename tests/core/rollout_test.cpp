#include "core/rollout/evaluator.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

using enum RowKind;

TEST_CASE("the last observation of an episode is kept") {
  const Script script{
      .play =
          [](const Moment& m) { m.agent().observation[0] = static_cast<float>(100 * m.episode + m.time); },
      .time_limit = 3};
  for (const char* filter : {"model.normalize_observations=false", "model.normalize_observations=true"}) {
    Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=6", filter}));
    const Batch trajectory = loop.sample().trajectories[0];
    CHECK(values(trajectory, column::observation) == Floats{0, 1, 2, 3, 100, 101, 102, 103});
    CHECK(values<RowKind>(trajectory, column::kind) ==
          std::vector{step, step, step, truncated, step, step, step, truncated});
  }
}

TEST_CASE("a fragment's end is a cut, and the episode goes on in the next") {
  const Script script{.play = [](const Moment& m) {
    m.agent().observation[0] = static_cast<float>(m.time);
    if (m.time == 3) m.agent().status = Status::terminated;
  }};
  Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=2"}));
  CHECK(values<RowKind>(loop.sample().trajectories[0], column::kind) == std::vector{step, step, cut});
  const Batch second = loop.sample().trajectories[0];
  CHECK(values<RowKind>(second, column::kind) == std::vector{step, terminated, step, cut});
  CHECK(values(second, column::observation) == Floats{2, 3, 0, 1});
  CHECK(values<int32_t>(second, column::time) == std::vector{2, 3, 0, 1});
}

TEST_CASE("in turns, a step collects the rewards until its agent acts again") {
  const Script script{.play =
                          [](const Moment& m) {
                            Agent& a = m.agents[0];
                            Agent& b = m.agents[1];
                            a.observation[0] = b.observation[0] = static_cast<float>(m.time);
                            a.status = m.time % 2 == 0 ? Status::acting : Status::waiting;
                            b.status = m.time % 2 == 1 ? Status::acting : Status::waiting;
                            if (m.time == 2) a.reward = 2;
                            if (m.time < 4) return;
                            a.reward = -1;
                            b.reward = 1;
                            a.status = b.status = Status::terminated;
                          },
                      .agents = {Script::agent("a"), Script::agent("b")}};
  for (int length = 1; length <= 4; ++length) {
    CAPTURE(length);
    Loop loop(make_spec(script, {"algorithm.name=ppo", fmt::format("algorithm.fragment_steps={}", length)}));
    std::vector<Batch> a, b;
    for (int steps = 0; steps < 12; steps += length) {
      const Fragment fragment = loop.sample();
      a.push_back(fragment.trajectories[0]);
      b.push_back(fragment.trajectories[1]);
    }
    CHECK(of_steps(concatenate(a), column::reward) == Floats{2, -1, 2, -1, 2, -1});
    const Batch all = concatenate(b);
    CHECK(of_steps(all, column::reward) == Floats{0, 1, 0, 1, 0, 1});
    CHECK(of_steps(all, column::observation) == Floats{1, 3, 1, 3, 1, 3});
    CHECK(of_steps(all, all.view<float>(column::observation).subspan(1)) == Floats{3, 4, 3, 4, 3, 4});
  }
}

TEST_CASE("agents come and go within one episode") {
  const Script script{.play =
                          [](const Moment& m) {
                            if (m.time == 2) m.agents[0].status = Status::terminated;
                            m.agents[2].status = m.time < 3 ? Status::waiting : Status::acting;
                          },
                      .time_limit = 5,
                      .agents = {Script::agent("a"), Script::agent("b"), Script::agent("c")}};
  const Fragment fragment =
      Loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=5"})).sample();
  CHECK(values<RowKind>(fragment.trajectories[0], column::kind) == std::vector{step, step, terminated});
  CHECK(values<RowKind>(fragment.trajectories[1], column::kind) ==
        std::vector{step, step, step, step, step, truncated});
  CHECK(values<RowKind>(fragment.trajectories[2], column::kind) == std::vector{step, step, truncated});
  CHECK(fragment.episodes.size() == 1);
}

TEST_CASE("continuous actions reach the environment within its bounds, and are recorded as drawn") {
  Floats seen;
  const Script script{
      .play = [&](const Moment& m) { m.time > 0 ? seen.push_back(m.agent().action[0]) : void(); },
      .agents = {Script::agent("agent", 1, Space::box({10}, {14}))}};
  const Floats drawn =
      of_steps(Loop(make_spec(script, {"algorithm.name=ppo"})).sample().trajectories[0], column::action);
  Floats expected;
  for (const float x : drawn) expected.push_back(12 + 2 * std::clamp(x, -1.0F, 1.0F));
  CHECK(std::ranges::max(drawn) > 1);
  CHECK_NEAR(seen, expected);
}

TEST_CASE("nothing is allocated for an environment step") {
  for (const Settings& settings :
       {Settings{"env.id=CartPole-v1", "algorithm.name=ppo"},
        Settings{"env.id=Pendulum-v1", "algorithm.name=ppo", "model.normalize_observations=true"},
        Settings{"env.id=CartPole-v1", "algorithm.name=dqn", "env.copies=2"},
        Settings{"env.id=Pendulum-v1", "algorithm.name=sac", "env.frame_stack=3"},
        Settings{"env.id=TicTacToe-v0", "algorithm.name=a2c"}}) {
    Loop loop(make_spec(settings + Settings{"algorithm.fragment_steps=600", "workers.envs=5"}));
    loop.sample();
    loop.samplers[0].begin({}, loop.weights);
    const size_t before = allocations();
    loop.samplers[0].advance(infinity);
    const size_t allocated = allocations() - before;
    CHECK(allocated == 0);
    CHECK(!loop.samplers[0].finish().episodes.empty());
  }
}

std::vector<double> evaluate(const Spec& spec, size_t first, size_t count, int64_t seed = 1) {
  Evaluator evaluator(*spec, seed, count);
  evaluator.begin(UpdatePath(*spec, {}, 0).weights(), first, count);
  while (!evaluator.advance(0)) {
  }
  std::vector<double> returns;
  for (const Episode& episode : evaluator.episodes()) returns.push_back(episode.total_return);
  return returns;
}

TEST_CASE("evaluation plays the episodes asked for, on its own seeds, and does not favour short ones") {
  // An episode lasts 1 step or 100, with equal chances, and pays 1 for each.
  const Script script{.play = [](const Moment& m) {
    float& length = m.agent().observation[0];
    if (m.time == 0) length = m.rng.uniform() < 0.5 ? 1 : 100;
    m.agent().reward = 1;
    if (static_cast<float>(m.time) == length) m.agent().status = Status::terminated;
  }};
  const Spec wide = make_spec(script, {"algorithm.name=ppo", "workers.envs=32"});
  const std::vector<double> returns = evaluate(wide, 0, 41);
  CHECK(returns.size() == 41);
  CHECK(std::ranges::count(returns, 100) + std::ranges::count(returns, 1) == 41);
  CHECK(std::ranges::count(returns, 100) >= 13);
  CHECK(returns == evaluate(make_spec(script, {"algorithm.name=ppo"}), 0, 41));
  CHECK(std::vector(returns.begin() + 30, returns.end()) == evaluate(wide, 30, 11));
  CHECK(returns != evaluate(wide, 0, 41, 2));
}

TEST_CASE("evaluation ends an episode that the environment never would") {
  const Script endless{.play = [](const Moment& m) { m.agent().reward = 1; }};
  CHECK(evaluate(make_spec(endless, {"algorithm.name=ppo", "evaluation.max_episode_steps=30"}), 0, 2) ==
        std::vector<double>{30, 30});
}

}  // namespace
}  // namespace troupe::test
