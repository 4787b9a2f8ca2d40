// How a run is laid out over nodes, and what it knows of its machine.

#include "core/run/core_plan.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/run/preflight.hpp"
#include "core/support/backoff.hpp"
#include "core/support/machine.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

const std::string head =
    "env.id = 'CartPole-v1'\nalgorithm.name = 'apex'\n"
    "[[nodes]]\nname = 'head'\naddress = '[::1]:7001'\nroles = ['coordinator', 'Learner']\n";

Spec spread(const std::string& text, const Settings& settings = {}) {
  auto config = Config::parse(text, "run.toml", settings);
  config->spread();
  return RunSpec::resolve(std::move(config));
}

TEST_CASE("counts are for each node, and one process ignores the nodes") {
  const std::string text = head +
                           "[[nodes]]\nname = 'b'\naddress = 'b:1'\nroles = ['learner', 'worker']\n"
                           "[[nodes]]\nname = 'c'\nroles = ['worker', 'evaluation']\n";
  const Settings settings{"learners.count=2", "learners.device=cuda", "workers.count=3"};
  const Spec spec = spread(text, settings);
  CHECK(spec->config().total_workers() == 6);
  CHECK(spec->config().total_learners() == 4);
  CHECK(spec->learner_node(3) == "b");
  CHECK(spec->device(3) == "cuda:1");
  CHECK(spec->shard_node(0) == "head");
  const Nodes& nodes = spec->config().nodes;
  CHECK(nodes.head().bind.value().text() == "[::1]:7001");
  CHECK(nodes["c"].role_names() == "worker, evaluator");
  CHECK(nodes["stranger"].role_names() == "worker");
  CHECK(estimate_memory(*spec, nodes["c"]).replay == 0);
  CHECK(estimate_memory(*spec, nodes.head()).replay > 0);
  CHECK(Config::parse(text, "run.toml", settings)->total_workers() == 3);
  CHECK(spread(spec->config().to_toml())->config().to_toml() == spec->config().to_toml());
  const Spec inline_nodes =
      spread(text, {"nodes=[{name='x', address='x:1', roles=['coordinator', 'learner']}]"});
  CHECK(spread(inline_nodes->config().to_toml())->config().nodes.head().name == "x");
}

TEST_CASE("a node's own counts and devices replace the common ones") {
  const std::string text = head +
                           "learners = { count = 3, device = 'cuda', threads = 1 }\n"
                           "[[nodes]]\nname = 'big'\naddress = 'b:1'\nroles = ['learner', 'worker']\n"
                           "workers.count = 12\nworkers.inference = 'central'\nworkers.device = 'cuda'\n"
                           "learners.device = ['cuda:2', 'cpu']\n"
                           "[[nodes]]\nname = 'small'\nroles = ['worker']\n";
  const Spec given = spread(text, {"learners.count=2", "workers.count=4", "learners.threads=2"});
  for (const Spec& spec : {given, spread(given->config().to_toml())}) {
    const Nodes& nodes = spec->config().nodes;
    CHECK(spec->config().total_workers() == 16);
    std::vector<std::string> learners(spec->config().total_learners());
    for (size_t rank = 0; rank < learners.size(); ++rank)
      learners[rank] = spec->learner_node(rank) + " " + spec->device(rank);
    CHECK(learners ==
          std::vector<std::string>{"head cuda:0", "head cuda:1", "head cuda:2", "big cuda:2", "big cpu"});
    CHECK(spec->on(nodes["head"]).learner_threads.number == 1);
    CHECK(spec->on(nodes["big"]).learner_threads.number == 2);
    CHECK(spec->on(nodes["big"]).central_inference);
    CHECK(spec->on(nodes["big"]).worker_device == "cuda:0");
    CHECK(!spec->on(nodes["small"]).central_inference);
    CHECK(spec->on(nodes["stranger"]).workers == 4);
    CHECK(estimate_memory(*spec, nodes["small"]).models == estimate_memory(*spec, nodes["stranger"]).models);
    // A node checks only the devices that it uses itself.
    spec->check_devices(nodes["small"]);
  }
}

TEST_CASE("a cluster's config opens without its nodes, though the common settings rest on theirs") {
  const std::string text =
      head + "learners.count = 2\n[[nodes]]\nname = 'b'\nroles = 'worker'\nworkers.inference = 'central'\n";
  const Spec cluster = spread(text, {"learners.device=['cpu', 'cpu']", "workers.device=cuda"});
  const Spec opened = RunSpec::parse(cluster->config().to_toml());
  CHECK_HAS(error_of<UsageError>([&] { opened->check_devices(); }), "lists 2 devices for 1 learners");
}

TEST_CASE("a node's own setting is refused where it cannot work") {
  const auto refusal = [](const std::string& lines, const Settings& settings = {}) {
    return error_of<UsageError>(
        [&] { spread(head + "[[nodes]]\nname = 'b'\nroles = 'worker'\n" + lines, settings); });
  };
  CHECK_HAS(refusal("learners.count = 2"), "run.toml:10: the node \"b\" has no role \"learner\"");
  CHECK_HAS(refusal("workers.count = 0"), "run.toml:10: \"nodes.workers.count\" must be");
  CHECK_HAS(refusal("workers.envs = 2"),
            "run.toml:10: a node cannot have its own \"workers.envs\"; it may have");
  CHECK_HAS(refusal("workers = 2"), "it may have \"workers.count\"");
  CHECK_HAS(refusal("workers.device = 'cuda'"),
            "run.toml:10: on the node \"b\", \"workers.device\" has an effect only with");
  CHECK_HAS(refusal("", {"workers.device=cuda"}),
            "--set workers.device=cuda: \"workers.device\" has an effect only with");
  CHECK(refusal("workers.inference = 'central'", {"workers.device=cuda"}) == error_of([] {}));
  CHECK_HAS(error_of<UsageError>([] { spread(head + "learners.device = ['cpu', 'cpu']"); }),
            "run.toml:7: on the node \"head\", \"learners.device\" lists 2 devices for 1 learners");
}

TEST_CASE("a bad node is refused with its line") {
  const auto refusal = [](const std::string& node, const Settings& settings = {}) {
    return error_of<UsageError>([&] { spread(head + "[[nodes]]\n" + node, settings); });
  };
  CHECK(refusal("name = 'b'\nrole = ['worker']") ==
        "run.toml:9: unknown key \"nodes.role\"; did you mean \"roles\"?");
  CHECK(refusal("name = 'b'\nroles = ['wroker']") ==
        "run.toml:9: unknown role \"wroker\"; did you mean \"worker\"?");
  CHECK_HAS(refusal("name = 'b'"), "run.toml:7: the node \"b\" needs roles");
  CHECK_HAS(refusal("name = '../b'\nroles = 'worker'"), "run.toml:8: a node's name is");
  CHECK_HAS(refusal("name = 'head'\nroles = 'worker'"), "run.toml:8: the node \"head\" has this name too");
  CHECK_HAS(refusal("name = 'b'\nroles = 'worker'\naddress = '[::1]:7001'"), "has this address too");
  std::string many = "name = 'b'\nroles = 'worker'\n";
  for (int i = 0; i < 1023; ++i) many += fmt::format("[[nodes]]\nname = 'n{}'\nroles = 'worker'\n", i);
  CHECK_HAS(refusal(many), "more than 1024 nodes");
  CHECK_HAS(refusal("name = 'b'\nroles = 'learner'"), "needs an address");
  CHECK_HAS(refusal("name = 'b'\nroles = 'coordinator'\naddress = 'b:1'"), "and 2 have it");
  for (const std::string address : {"b", "b:", ":1", "b:0", "b:65536", "b:1x", "::1:1", "http://b:1"})
    CHECK_HAS(refusal("name = 'b'\nroles = 'worker'\naddress = '" + address + "'"),
              "run.toml:10: \"nodes.address\" must be HOST:PORT");
  CHECK_HAS(refusal("name = 'b'\nroles = 'worker'", {"cluster.http=9464"}), "must be HOST:PORT");
  CHECK_HAS(refusal("name = 'b'\nroles = 'learner'\naddress = 'b:1'", {"algorithm.name=a3c"}),
            "it has one learner");
  CHECK_HAS(refusal("name = 'b'\nroles = 'replay'\naddress = 'b:1'\n[[nodes]]\nname = 'c'\nroles = "
                    "'replay'\naddress = 'c:1'",
                    {"replay.shards=1"}),
            "raise replay.shards");
}

TEST_CASE("a container's limits are the tightest on the way to its group, in either version") {
  const auto limits = [](const std::map<std::string, std::string>& files) {
    const TempDir root;
    for (const auto& [name, text] : files) {
      create_folder((root.path / name).parent_path());
      replace_file(root.path / name, text);
    }
    const ContainerLimits found = ContainerLimits::read(root.path);
    return std::vector{found.cpus.value_or(0), found.memory.value_or(0)};
  };
  CHECK(limits({{"proc/self/cgroup", "0::/a/b\n"},
                {"sys/fs/cgroup/a/cpu.max", "150000 100000\n"},
                {"sys/fs/cgroup/a/memory.max", "max\n"},
                {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                {"sys/fs/cgroup/a/b/memory.max", "4096\n"}}) == std::vector{1.5, 4096.0});
  CHECK(limits({{"proc/self/cgroup", "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}) == std::vector{2.0, 8192.0});
  CHECK(limits({{"proc/self/cgroup", "1:cpu:/\n"},
                {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == std::vector{0.0, 0.0});
}

TEST_CASE("learners take no more threads than the CPU limit, and say so") {
  const Spec spec = make_spec({"env.id=CartPole-v1", "algorithm.name=ppo", "model.backend=torch",
                               "learners.count=64", "learners.threads=256"});
  CHECK(plan_cores(*spec, spec->config().nodes.head()).learner_threads ==
        std::max<size_t>(cpu_limit() / 64, 1));
  std::string said;
  check_machine(*spec, spec->config().nodes.head(), [&](Severity, const std::string& text) { said += text; });
  CHECK_HAS(said, "learners.threads is 256");
}

TEST_CASE("workers must be enough for the shards and few enough for the lag, but only to train") {
  const auto said = [](const Settings& settings) {
    const Spec spec = make_spec(Settings{"env.id=CartPole-v1"} + settings);
    std::string text;
    text += error_of<UsageError>(
        [&] { check_worker_count(*spec, [&](Severity, const std::string& line) { text += line; }); });
    return text;
  };
  CHECK_HAS(said({"algorithm.name=apex", "workers.count=2", "replay.shards=3"}),
            "3 replay shards need as many workers");
  CHECK_HAS(said({"algorithm.name=a3c", "workers.count=80"}), "about 80 updates old");
  CHECK(said({"algorithm.name=impala", "workers.count=80"}) == "nothing was thrown");
  // A batch is 160 updates.
  CHECK(make_spec({"env.id=CartPole-v1", "algorithm.name=appo", "workers.count=80", "workers.envs=8",
                   "algorithm.fragment_steps=16"})
            ->plan.max_policy_lag == 640);
}

TEST_CASE("a backoff begins with no wait, and doubles up to its limit") {
  Backoff backoff(100);
  std::vector<double> waits(10);
  std::ranges::generate(waits, [&] { return backoff.next(); });
  CHECK(waits == std::vector<double>{0, 1, 2, 4, 8, 16, 32, 64, 100, 100});
}

}  // namespace
}  // namespace troupe::test
