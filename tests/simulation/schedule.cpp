#include "tests/simulation/schedule.hpp"

#include <map>
#include <set>

#include <fmt/ranges.h>

namespace troupe::simulation {
namespace {

using Kind = Fault::Kind;

struct Method {
  const char* settings;
  size_t most_learners = 3;
  size_t shards = 1;
  bool samples = true;
};

const std::vector<Method> methods{
    {"algorithm = { name = 'ppo', fragment_steps = 6, epochs = 1, minibatch_size = 6 }"},
    {"algorithm = { name = 'impala', fragment_steps = 6 }"},
    {"algorithm = { name = 'appo', fragment_steps = 6 }\nweights.wait_seconds = 0.3"},
    {"algorithm = { name = 'a3c', fragment_steps = 6 }", 1},
    {"algorithm = { name = 'dqn', fragment_steps = 4, batch_size = 6, warmup_steps = 8, updates_per_step = "
     "0.1 }\n"
     "replay.capacity = 64"},
    {"algorithm = { name = 'apex', fragment_steps = 6, batch_size = 6, warmup_steps = 16, updates_per_step = "
     "0.1 }\n"
     "replay = { capacity = 128, shards = 2 }",
     3, 2},
    {"algorithm = { name = 'bc', batch_size = 4096 }\noffline.path = 'data.safetensors'", 3, 1, false},
};

constexpr const char* common = R"(
env.id = 'test:simulated'
model.hidden = [4]
workers.timeout_seconds = 2
workers.backoff_seconds = 0.2
workers.max_restarts = 12
learners = { threads = 1, timeout_seconds = 3 }
checkpoint.every_seconds = 1.5
checkpoint.keep = 1
report.every_seconds = 0.7
cluster = { timeout_seconds = 1, gather_seconds = 0.5, max_restarts = 1000 }
)";

template <class T>
T any_of(Rng& rng, const std::vector<T>& values) {
  return values[rng.below(values.size())];
}

/// Brief, close to the timeout, or well past it.
double any_length(Rng& rng) {
  const auto [least, most] = any_of<std::pair<double, double>>(rng, {{0.01, 0.5}, {0.8, 1.4}, {1.5, 4.5}});
  return rng.uniform(least, most);
}

}  // namespace

std::string Fault::text() const {
  constexpr std::array names{
      "leaves",          "is killed",      "loses power",       "is frozen",          "is cut off",
      "is parted from",  "has slow links", "has an actor hang", "has a worker throw", "breaks",
      "has disk errors", "loses its disk", "loses its mirror",  "is paused",          "is reopened"};
  return fmt::format("{}{}{} for {:.2f} s", names.at(static_cast<size_t>(kind)), other.empty() ? "" : " ",
                     other, seconds);
}

Schedule::Schedule(Rng& rng)
    : nodes{"head"},
      gentle(rng.uniform() < 0.25),
      ends_early(rng.uniform() < 0.2),
      latency(rng.uniform(0.005, 0.04)),
      work_seconds(rng.uniform(0.05, 0.15)) {
  const Method method = any_of(rng, methods);
  for (size_t i = 1 + rng.below(3); i > 0; --i) nodes.push_back(fmt::format("node-{}", nodes.size()));

  std::map<std::string, std::set<std::string>> roles{{"head", {"coordinator"}}};
  const auto deal = [&](const char* role, size_t count) {
    std::vector<std::string> order = nodes;
    rng.shuffle(std::span(order));
    order.resize(std::min(count, order.size()));
    for (const std::string& node : order) roles[node].insert(role);
    return order;
  };
  const std::string spared =
      deal("learner", std::min<size_t>(1 + rng.below(4), method.most_learners)).front();
  deal("replay", rng.below(method.shards + 1));
  deal("evaluator", rng.below(2));
  const char* const plain = method.samples ? "worker" : "evaluator";
  if (method.samples) deal(plain, 1);
  nodes.emplace_back("plain");

  config = fmt::format("seed = {}\n{}\n{}", rng.below(1000), method.settings, common);
  config += method.samples
                ? "workers.count = 2\nworkers.envs = 1\nstop = { episode_return = 1, window = 1 }\n"
                : "stop.evaluation_return = 1\n";
  config += fmt::format("evaluation = {{ episodes = 2, every_env_steps = {} }}\n", method.samples ? 200 : 60);
  has_mirror = rng.uniform() < 0.35;
  if (has_mirror) config += "checkpoint.mirror = 'store:run'\n";
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::set<std::string>& own = roles[nodes[i]];
    if (own.empty()) own.insert(plain);
    config += fmt::format("[[nodes]]\nname = '{}'\naddress = '127.0.0.1:{}'\nroles = ['{}']\n", nodes[i],
                          7001 + i, fmt::join(own, "', '"));
  }
  if (method.samples && rng.uniform() < 0.3) nodes.emplace_back("guest");
  for (const char* name : {"helper-1", "helper-2"}) {
    if (method.most_learners > 1 && rng.uniform() < 0.25) unlisted_learners.insert(nodes.emplace_back(name));
  }

  std::vector<std::string> victims = nodes;
  std::vector<Kind> kinds{Kind::kill, Kind::power_cut};
  if (gentle) {
    std::erase_if(victims, [&](const std::string& node) { return node == "head" || node == spared; });
  } else {
    kinds.insert(kinds.end(), {Kind::kill, Kind::freeze, Kind::cut_off, Kind::separate, Kind::separate,
                               Kind::delay, Kind::hang, Kind::throw_once, Kind::break_envs, Kind::disk_errors,
                               Kind::leave, Kind::pause, Kind::change});
    if (has_mirror)
      kinds.insert(kinds.end(), {Kind::wipe, Kind::wipe, Kind::wipe, Kind::outage, Kind::outage});
  }
  const size_t count = 3 + rng.below(5);
  const size_t leaving = rng.below(count);
  double time = gentle ? 0 : rng.uniform(0, 2.5);
  for (size_t i = 0; i < count; ++i) {
    Fault fault{i == leaving ? Kind::leave : any_of(rng, kinds), any_of(rng, victims), "", time,
                any_length(rng)};
    if (i == (leaving + 1) % count && fault.kind == Kind::leave) fault.kind = Kind::kill;
    if (fault.kind == Kind::separate) fault.other = any_of(rng, nodes);
    if (fault.kind >= Kind::disk_errors) fault.node = "head";
    if (fault.kind == Kind::break_envs || (gentle && fault.kind == Kind::leave)) fault.node = "plain";
    faults.push_back(fault);
    // The next often strikes while the cluster deals with this one's start, timeout or end.
    time += any_of<double>(rng, {0, 0, timeout_seconds, std::min(fault.seconds, 2.0)}) + rng.uniform(0, 0.6);
  }
}

}  // namespace troupe::simulation
