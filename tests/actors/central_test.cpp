// Central inference.

#include <atomic>
#include <future>

#include "algorithms/parts/policy_gradient.hpp"
#include "core/rollout/central_inference.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/probe.hpp"

namespace troupe::test {
namespace {

const std::string central = "workers.inference=central";

/// A2C without rounds, which calls a test's function for each batch of actions.
struct Hooked final : GraphAlgorithm {
  void set_defaults(Config& config) const override { StreamOptions::set_defaults(config); }
  void declare(Options& o) override { options.declare(o); }
  void settle(const Config& config) override { stream.settle(config, training()); }
  DataPlan plan(const Config& config) const override { return stream.plan(config, options.fragment_steps); }
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return options.networks.model(config, agent);
  }
  Training training() const override { return options.training(); }
  void prepare(Graph& g) const override {
    options.define_targets(g, state_value(g), gae(g, state_value(g), 0.9, 0.9));
  }
  void loss(Graph& g) const override { advantage_actor_critic_loss(g, options); }
  Value act(Graph& g, bool explore) const override {
    return sample_action(g, explore) + g.scheduled([this](const Clock&) { return hook(), 0; });
  }

  PolicyGradientOptions options;
  StreamOptions stream{0};
  std::function<void()> hook = [] {};
};

const bool registered = register_algorithm<Hooked>("test:hooked", "Calls a function as it acts.");

Spec hooked(std::function<void()> hook, const Settings& settings) {
  auto config = make_config(Settings{"env.id=CartPole-v1", "algorithm.name=test:hooked", central} + settings);
  dynamic_cast<Hooked&>(*config->algorithm).hook = std::move(hook);
  return RunSpec::resolve(std::move(config));
}

TEST_CASE("every algorithm samples through central inference what its workers would alone") {
  for_each_case(Models::built_in, [](const Case& one) {
    if (!spec_of(one, {})->plan.samples()) return;
    Loop loop = start(one, {"workers.count=3", "workers.envs=3"});
    // Ape-X's workers then differ in their epsilons.
    loop.weights.clock = {1000, 1};
    const std::vector<Fragment> together = sample_centrally(*loop.spec, loop.weights, "cpu");
    for (size_t worker = 0; worker < 3; ++worker) {
      const Fragment alone = loop.sample(worker);
      for (size_t p = 0; p < alone.trajectories.size(); ++p)
        CHECK(weights_hash(together[worker].trajectories[p]) == weights_hash(alone.trajectories[p]));
      check_same_metrics(together[worker].metrics, alone.metrics, 1e-9);
      CHECK(together[worker].metrics["inference_batch"] >= 9);
    }
  });
}

TEST_CASE("a synchronous run has the same weights with central inference") {
  for (const Settings& task :
       {Settings{"env.id=TicTacToe-v0", "algorithm.name=ppo", "workers.envs=5", "model.lstm=6"},
        Settings{"env.id=Catch-v0", "algorithm.name=a2c", "workers.envs=1"},
        Settings{"env.id=Pendulum-v1", "algorithm.name=sac", "env.copies=2", "workers.envs=2",
                 "algorithm.warmup_steps=100", "algorithm.updates_per_step=0.1", "model.hidden=[8]",
                 "model.normalize_observations=true"}}) {
    CAPTURE(task[0]);
    const Settings settings = task + Settings{"workers.count=3", "stop.env_steps=2000"};
    const Result alone = train(make_spec(settings)).result;
    const Result together = train(make_spec(settings + Settings{central})).result;
    CHECK(alone.metrics["updates"] > 0);
    CHECK(together.metrics["inference_batch"] > 0);
    CHECK(together.weights_hash == alone.weights_hash);
    CHECK(together.metrics["episodes"] == alone.metrics["episodes"]);
  }
}

TEST_CASE("a batch is answered with the newest weights that any worker has shown") {
  Loop loop(make_spec({"env.id=Pendulum-v1", "algorithm.name=ppo", "model.hidden=[]", "workers.envs=1"}));
  const auto always = [&](float action) {
    loop.pin({{"policy.0.bias", {action}}, {"log_std", {-15}}});
    return loop.path.publish();
  };
  const Weights older = always(0.25F);
  const Weights newer = always(0.5F);
  Sampler behind(*loop.spec, {0}, Sampler::Inference::central);
  Sampler ahead(*loop.spec, {1}, Sampler::Inference::central);
  behind.begin({}, older);
  ahead.begin({}, newer);
  CentralInference inference(*loop.spec, "cpu");
  const auto action_of = [&](Sampler& sampler) {
    std::array questions{sampler.ask(0)};
    inference.answer(questions);
    const float action = questions[0].decisions[0].actions[0];
    sampler.follow(std::move(questions[0]));
    return action;
  };
  CHECK(action_of(behind) == doctest::Approx(0.25).epsilon(0.05));
  CHECK(action_of(ahead) == doctest::Approx(0.5).epsilon(0.05));
  CHECK(action_of(behind) == doctest::Approx(0.5).epsilon(0.05));
}

TEST_CASE("one group of environments steps while the other's actions are being chosen") {
  // The first environment's second step needs an action that is chosen after its first. The second
  // environment waits, in its own first step, for a batch to begin after that.
  std::promise<void> choosing;
  std::atomic<bool> first_has_stepped = false;
  std::atomic<bool> overlapped = false;
  const Script script{.play = [&](const Moment& m) {
    if (m.time == 1 && m.instance == 0) first_has_stepped = true;
    if (m.time == 1 && m.instance == 1)
      overlapped = choosing.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  }};
  auto config = make_config(
      script, {"algorithm.name=test:hooked", central, "workers.count=1", "workers.envs=2", "stop.updates=1"});
  dynamic_cast<Hooked&>(*config->algorithm).hook = [&, told = false]() mutable {
    if (first_has_stepped && !std::exchange(told, true)) choosing.set_value();
  };
  CHECK(train(RunSpec::resolve(std::move(config))).result.stopped_by == "updates");
  CHECK(overlapped);
}

TEST_CASE("a worker that is stuck in a step delays no other") {
  const auto release = std::make_shared<std::promise<void>>();
  const Script script{.play = [released = release->get_future().share()](const Moment& m) {
    if (m.instance == 0 && m.time == 3) released.wait();
  }};
  const TempDir dir;
  bool released = false;
  const auto on_report = [&](const Report& report) {
    if (report["updates"] >= 20 && !std::exchange(released, true)) release->set_value();
  };
  Trainer trainer(make_spec(script, {"algorithm.name=test:hooked", central, "workers.envs=2",
                                     "stop.updates=40", "report.every_env_steps=1"}),
                  {.folder = dir.path, .on_report = on_report});
  CHECK(trainer.wait().stopped_by == "updates");
  CHECK(trainer.wait().metrics["worker_restarts"] == 0);
}

TEST_CASE("central inference that dies or hangs is replaced with its workers, for one restart") {
  for (const bool hangs : {false, true}) {
    CAPTURE(hangs);
    const auto release = std::make_shared<std::promise<void>>();
    const auto calls = std::make_shared<std::atomic<int>>(0);
    const auto hook = [hangs, calls, released = release->get_future().share()] {
      if (++*calls != 50) return;
      if (!hangs) throw std::runtime_error("the device is lost");
      released.wait();
    };
    const Run run = train(hooked(hook, {"workers.count=4", "workers.max_restarts=1",
                                        "workers.timeout_seconds=3", "stop.updates=100"}));
    release->set_value();
    CHECK(run.result.stopped_by == "updates");
    CHECK_HAS(run.warnings.at(0), std::string("replacing central inference (restart 1 of 1): ") +
                                      (hangs ? "it has not answered for 3 s" : "the device is lost"));
    const Report& last = run.result.metrics;
    CHECK(last["worker_restarts"] == 1);
    CHECK(last["credit_outstanding"] == 0);
    // A hang catches every worker in mid-fragment. At a death, some may have just delivered theirs.
    CHECK(last[hangs ? "credit_dropped_worker_hung" : "credit_dropped_worker_failed"] >= (hangs ? 4 : 1));
  }
}

TEST_CASE("central inference that keeps dying ends the run with its own words") {
  const Run run = train(hooked([] { throw std::runtime_error("no memory"); }, {"workers.max_restarts=2"}));
  CHECK(run.result.error ==
        "central inference failed, and the 2 restarts of workers.max_restarts are spent: no memory");
}

TEST_CASE("a worker that dies with questions under way is replaced alone") {
  const Script script{.play = [](const Moment& m) {
    if (m.instance == 0 && m.time == 5) throw std::runtime_error("dead");
  }};
  const Run run = train(make_spec(
      script, {"algorithm.name=a2c", central, "workers.count=3", "workers.envs=4", "stop.updates=30"}));
  CHECK(run.result.stopped_by == "updates");
  CHECK(run.result.metrics["credit_dropped_worker_failed"] == 1);
  CHECK_HAS(run.warnings.at(0), "replacing worker");
}

TEST_CASE("central inference is refused where it cannot work") {
  CHECK_HAS(error_of<UsageError>([] { make_spec({"env.id=CartPole-v1", "algorithm.name=bc", central}); }),
            "only with an algorithm that samples");
  CHECK_HAS(error_of<UsageError>([] {
              make_spec({"env.id=host", "env.observation={kind='discrete', n=2}",
                         "env.action={kind='discrete', n=2}", "algorithm.name=ppo", central});
            }),
            "for environments that Troupe's workers step");
}

}  // namespace
}  // namespace troupe::test
