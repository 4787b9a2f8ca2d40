// Environments that are stepped together, and curricula.

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Walker {
  float place = 0;
  double stride = 1;

  void reset(Rng& rng, Agent& agent) { agent.observation[0] = place = rng.normal(); }

  void step(Rng& rng, Agent& agent) {
    agent.observation[0] = place += static_cast<float>(stride) * (agent.action[0] - 0.5F) + rng.normal();
    agent.reward = static_cast<float>(stride);
    if (std::abs(place) > 3) agent.status = Status::terminated;
  }

  bool set(const std::string& name, double value) { return name == "stride" && (stride = value, true); }
};

struct Alone final : Env {
  EnvSpec spec() const override { return {{Script::agent()}, 7}; }
  void reset(Rng& rng, std::span<Agent> agents) override { walker.reset(rng, agents[0]); }
  void step(Rng& rng, std::span<Agent> agents) override { walker.step(rng, agents[0]); }
  bool set(const std::string& name, double value) override { return walker.set(name, value); }
  Walker walker;
};

struct Together final : BatchEnv {
  explicit Together(size_t count) : walkers(count) {}

  EnvSpec spec() const override { return {{Script::agent()}, 7}; }
  void reset(const Copy& copy) override { walkers[copy.index].reset(copy.rng, copy.agents[0]); }
  void step(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) walkers[copy.index].step(copy.rng, copy.agents[0]);
    ++calls;
  }
  bool set(size_t index, const std::string& name, double value) override {
    return walkers[index].set(name, value);
  }
  void log(Metrics& metrics) override { metrics.sum("calls", std::exchange(calls, 0)); }

  std::vector<Walker> walkers;
  int calls = 0;
};

const bool registered =
    register_env<Alone>("test:alone", "A walk.") && register_env<Together>("test:together", "Walks.");

TEST_CASE("a batch is stepped in one call, and gives what its copies would alone") {
  for (const Settings& more :
       {Settings{}, Settings{"env.frame_stack=2", "env.schedule.stride=[[0, 1], [100, 3]]"},
        Settings{"workers.inference=central"}}) {
    const Settings settings = more + Settings{"algorithm.name=a2c", "workers.envs=6", "stop.updates=3"};
    const Result alone = train(make_spec(settings + Settings{"env.id=test:alone"})).result;
    const Result together = train(make_spec(settings + Settings{"env.id=test:together"})).result;
    CHECK(alone.error == "");
    CHECK(together.weights_hash == alone.weights_hash);
    CHECK(together.metrics["calls"] == (more.size() == 1 ? 2 : 1) * together.metrics["env_steps"] / 6);
  }
}

TEST_CASE("a curriculum is set before each episode, by the clock of the weights") {
  Loop loop(make_spec({"env.id=test:alone", "algorithm.name=a2c", "workers.envs=1", "env.time_limit=1",
                       "algorithm.fragment_steps=2", "env.schedule.stride=[[0, 1], [10, 2]]"}));
  loop.weights.clock.env_steps = 5;
  CHECK(of_steps(loop.sample().trajectories[0], column::reward) == Floats{1.5, 1.5});
  loop.weights.clock.env_steps = 50;
  CHECK(of_steps(loop.sample().trajectories[0], column::reward) == Floats{1.5, 2});
  CHECK_HAS(
      error_of([] { make_spec({"env.id=CartPole-v1", "algorithm.name=a2c", "env.schedule.stride=1"}); }),
      "CartPole-v1 cannot set \"stride\"");
}

}  // namespace
}  // namespace troupe::test
