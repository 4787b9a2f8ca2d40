// The update path: filters, the clock, restoring, shards.

#include <cstdlib>

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

TEST_CASE("each observation joins the filter once") {
  // Worker 0 sees 100 zeros, and the other three see 300 fours.
  const Script script{.play = [](const Moment& m) { m.agent().observation[0] = m.instance == 0 ? 0 : 4; }};
  Loop loop(make_spec(script, {"algorithm.name=ppo", "workers.count=4", "algorithm.fragment_steps=50",
                               "model.normalize_observations=true"}));
  loop.round();
  loop.round();
  for (int sync = 0; sync <= 10; ++sync) {
    const Moments filter(loop.path.publish().policies[0].section("filter"));
    CHECK(filter.count() == 400);
    CHECK(filter.mean(0) == doctest::Approx(3));
    CHECK(filter.variance(0) == doctest::Approx(3));
    loop.learn({});
  }
}

TEST_CASE("a restored filter is used for sampling, learning and greedy play") {
  const Script script{
      .play = [](const Moment& m) { m.agent().observation[0] = m.time % 2 == 0 ? 1010 : 990; },
      .agents = {Script::agent("agent", 1, Space::box({-INFINITY}, {INFINITY}))}};
  const Settings settings{
      "algorithm.name=ppo", "model.normalize_observations=true", "model.hidden=[]",
      "algorithm.epochs=1", "algorithm.minibatch_size=1000",     "algorithm.fragment_steps=64"};
  Loop before(make_spec(script, settings));
  before.round();
  const TempDir dir;
  write_checkpoint(dir.path, {.learner = before.path.state()});

  // The policy's mean is its input, and it has next to no spread.
  Loop after(make_spec(script, settings + Settings{"workers.count=3"}));
  after.restore(read_checkpoint(dir.path, Load::everything).learner);
  after.pin({{"policy.0.weight", {1}}, {"log_std", {-6}}});
  for (size_t worker = 0; worker < 3; ++worker) {
    CHECK(values(after.sample(worker).trajectories[0], column::action)[0] ==
          doctest::Approx(1).epsilon(0.01));
  }
  Player greedy(*after.spec, {});
  greedy.load(unpack_weights(*after.spec, after.path.state()));
  greedy.start(0, Rng(1));
  greedy.decide();
  CHECK(greedy.envs().action(0)[0] == doctest::Approx(1));
  after.round();
  CHECK(after.path.take_metrics()["kl"] < 1e-5);
}

/// The learner's state after updates `first` to `last`, each on a draw that does not depend on it.
LearnerState learn_fixed(const Settings& settings, const fs::path& from, int first, int last) {
  const bool discrete = settings[0] != "algorithm.name=sac";
  const Spec spec = make_spec(noise(3, discrete ? Space::discrete(3) : Space::box({-1, -1}, {1, 1})),
                              settings + Settings{"model.hidden=[8]", "model.normalize_observations=true"});
  Loop source(spec);
  Loop learner(spec);
  if (!from.empty()) learner.restore(read_checkpoint(from, Load::everything).learner);
  for (int i = 0; i < last; ++i) {
    source.gather();
    const Draw draw = source.shard.draw().value();
    source.shard.learned({});
    if (i >= first) learner.learn(draw);
  }
  return learner.path.state();
}

const std::vector<Settings> restorable{
    {"algorithm.name=ppo", "algorithm.epochs=1", "algorithm.minibatch_size=4", "algorithm.fragment_steps=8",
     "env.time_limit=1"},
    {"algorithm.name=dqn", "algorithm.warmup_steps=0", "algorithm.target_period=12",
     "algorithm.target_tau=0.5"},
    {"algorithm.name=dqn", "algorithm.warmup_steps=0", "algorithm.target_period=12", "model.backend=torch"},
    {"algorithm.name=sac", "algorithm.warmup_steps=0", "algorithm.fragment_steps=1"},
};

TEST_CASE("10 updates, a save, a new process and 10 more equal 20") {
  // The test runs itself again for the second half.
  const char* const inherited = std::getenv("TROUPE_TEST_SAVED");
  const TempDir dir;
  const auto folder = [&](size_t i, const char* name) {
    fs::path path = (inherited ? inherited : dir.path) / std::to_string(i) / name;
    create_folder(path);
    return path;
  };
  for (size_t i = 0; i < restorable.size(); ++i) {
    write_checkpoint(folder(i, inherited ? "end" : "half"),
                     {.learner = inherited ? learn_fixed(restorable[i], folder(i, "half"), 10, 20)
                                           : learn_fixed(restorable[i], {}, 0, 10)});
  }
  if (inherited) return;
  setenv("TROUPE_TEST_SAVED", dir.path.c_str(), 1);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  const int status = std::system("/proc/$PPID/exe --test-case='10 updates*' > /dev/null");
  unsetenv("TROUPE_TEST_SAVED");
  REQUIRE(status == 0);
  for (size_t i = 0; i < restorable.size(); ++i) {
    CAPTURE(i);
    const LearnerState straight = learn_fixed(restorable[i], {}, 0, 20);
    const LearnerState resumed = read_checkpoint(folder(i, "end"), Load::everything).learner;
    CHECK(resumed.clock.updates >= 20);
    CHECK((resumed.clock == straight.clock));
    CHECK(weights_hash(resumed.weights) == weights_hash(straight.weights));
    CHECK(weights_hash(resumed.optimiser) == weights_hash(straight.optimiser));
  }
}

TEST_CASE("a loss that is not finite is named, and changes no weight") {
  const Script script{.play = [](const Moment& m) { m.agent().reward = 3e38F; }};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.normalize_rewards=false",
                                 "model.normalize_observations=false", backend}));
    const std::string before = weights_hash(loop.path.state().weights);
    CHECK_HAS(error_of([&] { loop.round(); }), "update 1 of the policy \"agent\": policy_loss is nan");
    CHECK(weights_hash(loop.path.state().weights) == before);
  }
}

TEST_CASE("uneven shards are weighted by their rows") {
  // Four one-step episodes. With V = 0 the critic's gradient on each is minus its reward: 4, 0, 0, 0.
  const Script script{.play = [](const Moment& m) {
    m.agent().reward = m.episode == 0 ? -4 : 0;
    if (m.time == 1) m.agent().status = Status::terminated;
  }};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    for (const size_t learners : {3, 6}) {
      Loop loop(make_spec(script, {"algorithm.name=ppo", "algorithm.fragment_steps=4",
                                   "algorithm.normalize_rewards=false", "model.hidden=[]", backend}));
      loop.gather();
      const Draw draw = loop.shard.draw().value();
      float total = 0;
      for (size_t rank = 0; rank < learners; ++rank) {
        UpdatePath path(*loop.spec, {rank, learners}, 0);
        path.begin(draw);
        path.gradients();
        total += values(path.take_gradients().gradients[0],
                        "gradient")[loop.spec->policies[0].model.tensor("critic.0.bias").offset];
      }
      CHECK(total == doctest::Approx(1));
    }
  }
}

}  // namespace
}  // namespace troupe::test
