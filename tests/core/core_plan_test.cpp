// What `auto` makes of a machine.

#include "core/run/core_plan.hpp"

#include <cstdlib>

#include "core/rollout/sampler_team.hpp"
#include "core/support/machine.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  ~Variable() { unsetenv(name_); }
  Variable(const Variable&) = delete;

 private:
  const char* name_;
};

/// The samplers of a worker, the threads that a lone one acts on, and a learner's.
std::vector<size_t> threads_of(const RunSpec& spec, size_t cores, const std::string& node = "local",
                               size_t budget = 0) {
  const Variable given("TROUPE_CORES", std::to_string(cores));
  const CorePlan plan = plan_cores(spec, spec.config().nodes[node], budget);
  return {plan.worker.samplers, plan.worker.acting, plan.learner_threads};
}

std::vector<size_t> threads_of(const Settings& settings, size_t cores) {
  return threads_of(*make_spec(settings), cores);
}

using Threads = std::vector<size_t>;
const Settings costly{"env.id=CartPole-v1", "algorithm.name=ppo", "model.hidden=[512, 512]",
                      "algorithm.fragment_steps=512"};

TEST_CASE("the cores are those that Slurm has given, unless TROUPE_CORES says otherwise") {
  const size_t all = cpu_limit();
  for (const char* name : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"}) {
    for (const auto& [text, cores] : {std::pair("1", size_t{1}), {"4000", all}, {"2(x3)", all}}) {
      const Variable slurm(name, text);
      CHECK(cpu_limit() == cores);
    }
  }
  for (const char* wrong : {"0", "two", "-1", "1.5", "99999"}) {
    const Variable given("TROUPE_CORES", wrong);
    CHECK_HAS(error_of<UsageError>([] { cpu_limit(); }), "TROUPE_CORES must be a whole number");
  }
}

TEST_CASE("a worker and a learner that take turns each have every core, as far as it pays") {
  CHECK(threads_of(costly, 1) == Threads{1, 1, 1});
  CHECK(threads_of(costly, 4) == Threads{4, 1, 4});
  // Twelve samplers would take as long over 16 environments as eight.
  CHECK(threads_of(costly, 12) == Threads{8, 1, 12});
  CHECK(threads_of(costly + Settings{"workers.envs=3", "learners.count=2"}, 32) == Threads{3, 1, 16});
  CHECK(threads_of({"env.id=CartPole-v1", "algorithm.name=ppo"}, 32)[0] == 1);
  // Large weights are read once for all the environments.
  CHECK(threads_of(costly + Settings{"model.hidden=[1024, 1024]"}, 4) == Threads{1, 4, 4});
}

TEST_CASE("auto leaves alone what is given, what would change the result, and the user's own code") {
  CHECK(threads_of(costly + Settings{"workers.count=1", "learners.threads=3"}, 8) == Threads{1, 1, 3});
  CHECK(threads_of(costly + Settings{"workers.sample_async=true"}, 8) == Threads{1, 1, 7});
  CHECK(threads_of(costly + Settings{"model.backend=torch"}, 8)[0] == 1);
  CHECK(threads_of(costly + Settings{"model.backend=torch"}, 8)[2] == 1);
  CHECK(threads_of(costly + Settings{"callbacks=test:census"}, 8)[0] == 1);
  const Spec scripted = make_spec(noise(3, Space::discrete(2)),
                                  Settings(costly.begin() + 1, costly.end()) + Settings{"workers.envs=16"});
  CHECK(threads_of(*scripted, 8) == Threads{1, 8, 8});

  for (const Settings& count : {Settings{}, Settings{"workers.count=AUTO"}}) {
    const Spec impala = make_spec(Settings{"env.id=CartPole-v1", "algorithm.name=impala"} + count);
    CHECK(impala->config().total_workers() == 2);
    CHECK(threads_of(*impala, 8) == Threads{1, 1, 6});
  }
}

TEST_CASE("auto stays in a resolved config, and a program's own number replaces it") {
  const std::unique_ptr<Config> config = make_spec(costly)->config().copy();
  CHECK(config->text_of("workers.count") == "\"auto\"");
  CHECK(config->text_of("learners.threads") == "\"auto\"");
  config->learners.threads = 1;
  CHECK(threads_of(*RunSpec::resolve(config->copy()), 4) == Threads{4, 1, 1});
  CHECK_HAS(error_of<UsageError>([] { make_spec(costly + Settings{"workers.count=all"}); }),
            "a whole number from 1 to 1024, or \"auto\"");
}

TEST_CASE("auto keeps to a host's budget") {
  const Spec spec = make_spec(costly);
  const Variable given("TROUPE_CORES", "32");
  for (size_t budget = 1; budget < 60; ++budget) {
    const CorePlan plan = plan_cores(*spec, spec->config().nodes.head(), budget);
    CHECK(plan.all_threads == plan.worker.samplers + plan.worker.acting - 1 + plan.learner_threads + 2);
    CHECK(plan.all_threads == std::clamp<size_t>(budget, 4, 50));
  }
}

TEST_CASE("nodes on one machine divide its cores") {
  const auto cluster = [](const std::string& host, bool started_together) {
    auto config = Config::parse(
        fmt::format("[[nodes]]\nname = 'head'\naddress = '{0}:7001'\nroles = ['coordinator', 'learner']\n"
                    "[[nodes]]\nname = 'twin'\naddress = '{0}:7002'\nroles = ['learner']\n"
                    "[[nodes]]\nname = 'a'\nroles = ['worker']\n"
                    "[[nodes]]\nname = 'b'\nroles = ['worker']\nworkers.count = 'auto'\n",
                    host),
        "cluster", costly);
    config->nodes_are_local = started_together;
    config->spread();
    const Spec spec = RunSpec::resolve(std::move(config));
    return Threads{threads_of(*spec, 8, "head")[2], threads_of(*spec, 8, "a")[0],
                   threads_of(*spec, 8, "b")[0], threads_of(*spec, 8, "unlisted")[0]};
  };
  CHECK(cluster("127.0.0.1", false) == Threads{4, 4, 4, 2});
  CHECK(cluster("10.0.0.1", true) == Threads{4, 4, 4, 2});
  CHECK(cluster("10.0.0.1", false) == Threads{4, 8, 8, 8});
}

TEST_CASE("samplers that divide a worker's environments make the fragments of one") {
  const Spec spec = make_spec({"env.id=CartPole-v1", "env.copies=2", "algorithm.name=ppo", "workers.envs=7"});
  const Weights weights = UpdatePath(*spec, {}, 0).publish();
  SamplerTeam one(*spec, {.index = 1}, {}), three(*spec, {.index = 1}, {.samplers = 3});
  for (int round = 0; round < 3; ++round) {
    const auto sample = [&](SamplerTeam& team) {
      team.begin({}, weights);
      while (!team.advance(0)) {
      }
      return team.finish();
    };
    Fragment expected = sample(one), actual = sample(three);
    CHECK(actual.env_steps == expected.env_steps);
    CHECK(actual.metrics["reward_per_step"] == doctest::Approx(expected.metrics["reward_per_step"]));
    for (size_t p = 0; p < spec->policies.size(); ++p) {
      for (const auto& [name, array] : expected.trajectories[p].columns())
        CHECK(std::ranges::equal(actual.trajectories[p][name].bytes(), array.bytes()));
    }
    REQUIRE(!expected.episodes.empty());
    CHECK(std::ranges::equal(actual.episodes, expected.episodes, {}, &Episode::total_return,
                             &Episode::total_return));
  }
}

}  // namespace
}  // namespace troupe::test
