#include "core/run/inheritance.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// It observes its time, and pays that too.
Script clock_until(int end, int64_t time_limit = 0) {
  return {.play =
              [end](const Moment& m) {
                m.agent().observation[0] = m.agent().reward = static_cast<float>(m.time);
                if (m.time == end) m.agent().status = Status::terminated;
              },
          .time_limit = time_limit};
}

Fragment sampled(const Script& script, const Settings& more = {}) {
  return Loop(make_spec(
                  script,
                  Settings{"algorithm.name=ppo", "env.action_repeat=3", "algorithm.fragment_steps=4"} + more))
      .sample();
}

TEST_CASE("a repeated action sums its rewards, ends with the episode, and counts as one step") {
  for (const Script& script : {clock_until(7), clock_until(100, 7)}) {
    const Fragment fragment = sampled(script);
    CHECK(fragment.env_steps == 4);
    CHECK(values(fragment.trajectories[0], column::observation) == Floats{0, 3, 6, 7, 0, 3});
    CHECK(of_steps(fragment.trajectories[0], column::reward) == Floats{6, 15, 7, 6});
    CHECK(fragment.episodes.at(0).length == 3);
    CHECK(fragment.episodes.at(0).total_return == 28);
  }
}

TEST_CASE("a stack has a frame for each decision") {
  CHECK(values(sampled(clock_until(7), {"env.frame_stack=2"}).trajectories[0], column::observation) ==
        Floats{0, 0, 0, 3, 3, 6, 6, 7, 0, 0, 0, 3});
}

TEST_CASE("a stack stays as it was when the last observation is lost") {
  const Script script{.play = [](const Moment& m) {
    if (m.time < 4) m.agent().observation[0] = static_cast<float>(m.time);
    if (m.time == 4) m.agent().status = Status::truncated, m.agent().lost_last_observation = true;
  }};
  const Floats seen = values(sampled(script, {"env.action_repeat=1", "env.frame_stack=2"}).trajectories[0],
                             column::observation);
  CHECK(seen == Floats{0, 0, 0, 1, 1, 2, 2, 3, 2, 3});
}

TEST_CASE("a run that takes a policy over repeats its actions as often") {
  const TempDir dir;
  const Settings pendulum{"env.id=Pendulum-v1", "algorithm.name=ppo", "stop.updates=1"};
  train(make_spec(pendulum + Settings{"env.action_repeat=4"}), dir.path);
  CHECK(
      inherit(make_spec(pendulum + Settings{"model.from=" + dir.path.string()}), {}, {})->env.action_repeat ==
      4);
}

TEST_CASE("an action that a mask may forbid is not repeated") {
  CHECK_HAS(error_of<UsageError>([] { sampled(noise(1, Space::discrete(3), true)); }), "has masks");
}

}  // namespace
}  // namespace troupe::test
