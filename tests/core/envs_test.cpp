// The conformance suite, which every registered environment gets, and what `VectorEnv` adds.

#include "core/envs/trial.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Subject {
  explicit Subject(const std::string& id)
      : factory(Registry<EnvFactory>::find(id)->make()), spec(make()->spec()) {}

  std::unique_ptr<Env> make() const { return factory->make(); }
  VectorEnv vector() const {
    return {[this] { return make(); }, spec, 1, "subject"};
  }

  /// Plays an episode at random, and returns all that it showed.
  std::string episode(VectorEnv& env, uint64_t seed, size_t* allocated = nullptr) const {
    std::string trace;
    Rng actions(seed + 1000);
    const auto counting = [&](auto action) {
      const size_t before = allocations();
      action();
      if (allocated) *allocated += allocations() - before;
    };
    env.seed(0, Rng(seed));
    counting([&] { env.reset(0); });
    while (true) {
      for (size_t i = 0; i < env.agent_count(); ++i) {
        const Space& space = spec.agents[i].observation;
        trace.append(reinterpret_cast<const char*>(env.observation(i)), space.bytes());
        trace += fmt::format("{} {}", env.agent(i).reward, static_cast<int>(env.agent(i).status));
        if (env.agent(i).status == Status::acting)
          random_action(spec.agents[i].action, env.agent(i).mask, actions, env.action(i));
      }
      if (!env.running(0)) return trace;
      REQUIRE_MESSAGE(env.length(0) < 100'000, "the episode does not end");
      counting([&] { env.step(); });
    }
  }

  std::unique_ptr<EnvFactory> factory;
  EnvSpec spec;
};

void for_each_env(const std::function<void(const Subject&)>& check) {
  for (const std::string& id : Registry<EnvFactory>::names()) {
    CAPTURE(id);
    if (!id.starts_with("test:")) check(Subject(id));
  }
}

TEST_CASE("the built-in names survive linking") {
  for (const char* id : {"CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0",
                         "MountainCarContinuous-v0", "Catch-v0", "TicTacToe-v0"}) {
    CHECK(Registry<EnvFactory>::find(id));
  }
}

TEST_CASE("conformance: observations stay in their spaces, and episodes end") {
  for_each_env([](const Subject& subject) {
    VectorEnv env([&] { return subject.make(); }, subject.spec, 1, "subject");
    const Trial trial = try_env(env, 5000, 1);
    CHECK(trial.failure == "");
    CHECK(trial.objection == "");
    CHECK(trial.episodes > 0);
  });
}

TEST_CASE("conformance: the seed decides an episode, and nothing survives a reset") {
  for_each_env([](const Subject& subject) {
    VectorEnv fresh = subject.vector();
    VectorEnv used = subject.vector();
    const std::string other = subject.episode(used, 2);
    const std::string first = subject.episode(fresh, 1);
    CHECK((first == subject.episode(used, 1)));
    CHECK((first != other));
  });
}

TEST_CASE("conformance: resets and steps allocate nothing") {
  for_each_env([](const Subject& subject) {
    VectorEnv env = subject.vector();
    size_t allocated = 0;
    subject.episode(env, 1, &allocated);
    CHECK(allocated == 0);
  });
}

std::string fault_of(const std::function<void(Agent&)>& misbehave, bool masked = false) {
  const Script script{.play = [&](const Moment& m) { m.time == 3 ? misbehave(m.agent()) : void(); },
                      .agents = {Script::agent("agent", 2, Space::discrete(2), masked)}};
  return error_of([&] { Loop(make_spec(script, {"algorithm.name=ppo"})).sample(); });
}

TEST_CASE("what an environment gets wrong is reported with its source") {
  CHECK(fault_of([](Agent& a) { a.observation[1] = -NAN; }) ==
        "test:script, environment 0, step 3: the observation has nan at index 1");
  CHECK_HAS(fault_of([](Agent& a) { a.reward = -INFINITY; }), "step 3: the reward is -inf");
  CHECK_HAS(fault_of([](Agent& a) { a.status = Status::terminated, a.observation[0] = INFINITY; }),
            "has inf at index 0");
  CHECK_HAS(fault_of([](Agent& a) { a.mask[0] = a.mask[1] = 0; }, true), "the mask allows no action");
  CHECK_HAS(fault_of([](Agent&) { throw std::logic_error("the joint broke"); }), "step 3: the joint broke");
}

TEST_CASE("a last observation outside its choices is the environment's fault, not the learner's") {
  const Script script{.play = [](const Moment& m) { m.agent().observation[0] = static_cast<float>(m.time); },
                      .time_limit = 3,
                      .agents = {{"agent", Space::discrete(3), Space::discrete(2)}}};
  CHECK_HAS(error_of([&] { Loop(make_spec(script, {"algorithm.name=ppo"})).sample(); }),
            "step 3: the observation has 3 at index 0, which is not one of its 3 choices");
}

TEST_CASE("a trial names an observation that leaves its space") {
  const Script script{.play = [](const Moment& m) { m.agent().observation[0] = static_cast<float>(m.time); },
                      .agents = {{"agent", Space::box({0}, {4}), Space::discrete(2)}}};
  const Spec spec = make_spec(script, {"algorithm.name=ppo"});
  VectorEnv env(spec->env_maker(1), spec->env, 1, "it");
  CHECK_HAS(try_env(env, 10, 1).objection,
            "step 5: the observation of \"agent\" has 5 at index 0, outside [0, 4]");
}

TEST_CASE("random tic-tac-toe has the known odds") {
  const Subject subject("TicTacToe-v0");
  VectorEnv env = subject.vector();
  int draws = 0;
  int wins_by_starter = 0;
  for (uint64_t game = 0; game < 5000; ++game) {
    subject.episode(env, game);
    const bool drawn = env.agent_return(0) == 0;
    draws += drawn ? 1 : 0;
    wins_by_starter += !drawn && env.length(0) % 2 == 1 ? 1 : 0;
  }
  CHECK(std::abs(draws / 5000.0 - 8.0 / 63) < 0.02);
  CHECK(std::abs(wins_by_starter / 5000.0 - 737.0 / 1260) < 0.02);
}

TEST_CASE("copies finish one by one, and the episode's return is their sum") {
  const Script script{.play = [](const Moment& m) {
    m.agent().reward = 1;
    if (m.time == 2 + 3 * m.instance) m.agent().status = Status::terminated;
  }};
  const Fragment fragment =
      Loop(make_spec(script, {"algorithm.name=ppo", "env.copies=2", "algorithm.fragment_steps=5"})).sample();
  REQUIRE(fragment.episodes.size() == 1);
  CHECK(fragment.episodes[0].total_return == 7);
  CHECK(fragment.metrics["agent_0/episode_return"] == 2);
  CHECK(fragment.metrics["agent_1/episode_return"] == 5);
  CHECK(of_steps(fragment.trajectories[0], column::reward).size() == 2);
}

}  // namespace
}  // namespace troupe::test
