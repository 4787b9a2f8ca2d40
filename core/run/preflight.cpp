#include "core/run/preflight.hpp"

#include "core/checkpoint/teacher.hpp"
#include "core/envs/adapter.hpp"
#include "core/mirror/layout.hpp"
#include "core/replay/hindsight.hpp"
#include "core/run/core_plan.hpp"
#include "core/run/evaluation_spec.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

void warn_of_threads(const RunSpec& spec, const NodeEntry& node, const Log& log) {
  const NodePlan own = spec.on(node);
  const CorePlan plan = plan_cores(spec, node);
  if (own.learners > 0 && plan.learner_threads < own.learner_threads) {
    log(Severity::warning,
        fmt::format("learners.threads is {}, and the limit of {} CPUs leaves each learner {}",
                    own.learner_threads.number, plan.cores, plan.learner_threads));
  }
  const std::optional<double> quota = ContainerLimits::read().cpus;
  if (quota && static_cast<double>(own.workers) > std::ceil(*quota)) {
    log(Severity::warning,
        fmt::format(
            "workers.count is {}, and this container may use {} CPUs, so busy workers will be throttled",
            own.workers, *quota));
  }
}

/// Settings that the user gave can make a round far larger than the algorithm would have it.
void warn_of_few_rounds(const RunSpec& spec, const Log& log) {
  const Config& config = spec.config();
  const DataPlan& plan = spec.plan;
  const std::optional<int64_t>& steps = config.stop.env_steps;
  if (!steps || plan.round.steps == 0) return;
  if (plan.replay && plan.replay->warmup_steps >= *steps) {
    return log(Severity::warning,
               fmt::format("the run ends within its warm-up of {} steps, and so learns nothing; raise "
                           "stop.env_steps, or lower algorithm.warmup_steps",
                           with_commas(plan.replay->warmup_steps)));
  }
  const size_t envs = config.total_workers() * config.workers.envs;
  const auto round = static_cast<int64_t>(envs * plan.fragment_steps);
  const int64_t rounds = (*steps + round - 1) / round;
  // An algorithm that makes one update in a round needs many more of them.
  const int64_t enough = plan.replay ? 50 : config.options().find("algorithm.epochs") ? 100 : 1000;
  if (rounds >= enough || std::cmp_less_equal(round, 2 * plan.round.steps)) return;
  log(Severity::warning,
      fmt::format(
          "{} environments that take {} steps each make rounds of {} steps, so the run has only {}, "
          "which may be too few to learn in; raise stop.env_steps, or lower workers.count, workers.envs "
          "or algorithm.fragment_steps towards a round of {}",
          with_commas(static_cast<int64_t>(envs)), plan.fragment_steps, with_commas(round), rounds,
          with_commas(static_cast<int64_t>(plan.round.steps))));
}

/// Of an update by some learners, at best: the forward and backward passes on a core or a GPU, and an
/// exchange over a local network of 10 Gbit/s.
struct UpdateCost {
  UpdateCost(const RunSpec& spec, size_t rows, size_t learners) {
    constexpr double bytes_per_second = 1.25e9, hop_seconds = 1e-4;
    const double products_per_second = spec.device(0) == "cpu" ? 25e9 : 5e12;
    const auto count = static_cast<double>(learners);
    double products = 0, bytes = 0;
    for (const PolicySpec& policy : spec.policies) {
      if (policy.frozen) continue;
      bytes += static_cast<double>(sizeof(float) * policy.model.size());
      for (const NetworkSpec& network : policy.model.networks())
        products += static_cast<double>(3 * rows * network.products());
    }
    work = products / products_per_second / count;
    exchange = 2 * (count - 1) / count * bytes / bytes_per_second + std::min(count - 1, 2.0) * hop_seconds;
  }

  double seconds() const { return work + exchange; }

  double work, exchange;
};

void warn_of_small_shares(const RunSpec& spec, size_t learners, const Log& log) {
  const auto stated = spec.config().text_of("algorithm.minibatch_size");
  const char* key = stated ? "algorithm.minibatch_size" : spec.plan.replay ? "algorithm.batch_size" : nullptr;
  const size_t round = spec.config().total_workers() * spec.config().workers.envs * spec.plan.fragment_steps;
  const size_t drawn = spec.plan.replay        ? spec.plan.replay->batch_size
                       : spec.plan.synchronous ? round
                                               : static_cast<size_t>(spec.plan.batch_steps);
  const size_t rows = stated ? std::min<size_t>(drawn, std::stoull(*stated)) : drawn;
  size_t best = 1;
  for (size_t count = 2; count <= learners; ++count) {
    if (UpdateCost(spec, rows, count).seconds() < UpdateCost(spec, rows, best).seconds()) best = count;
  }
  if (best == learners) return;
  const UpdateCost cost(spec, rows, learners);
  log(Severity::warning,
      fmt::format(
          "a minibatch of {} steps is too small for {} learners to pay: each has about {:.2g} ms of work "
          "in an update, and then waits {:.2g} ms for the others, even at 10 Gbit/s; use {}{}",
          with_commas(static_cast<int64_t>(rows)), learners, 1e3 * cost.work, 1e3 * cost.exchange,
          best == 1 ? "one" : std::to_string(best), key ? fmt::format(", or raise {}", key) : ""));
}

void check_goals(const RunSpec& spec) {
  const Config& config = spec.config();
  if (!spec.plan.replay || spec.plan.replay->hindsight == 0) return;
  try {
    if (config.env.frame_stack > 1) fail("it cannot replace the goals in a stack of frames");
    for (const auto& [key, frames] : spec.history) {
      if (key.starts_with("achieved_goal") || key.starts_with("desired_goal"))
        fail("it cannot replace a goal that has a history; remove {} from env.history", in_quotes(key));
    }
    if (config.env.action_repeat > 1) fail("it cannot work out the rewards within a repeated action");
    for (const PolicySpec& policy : spec.policies) {
      if (!policy.frozen) static_cast<void>(GoalLayout(policy.agent.observation));
    }
    if (config.env.is_external() || spec.env.steps_together)
      fail("only a single environment that Troupe steps can be asked for other goals' rewards");
    if (!spec.env.notes.judges_goals)
      fail("it has no {}", config.env.is_python() ? "compute_reward()" : "judge_goals()");
  } catch (const Error& error) {
    config.refuse("replay.hindsight", "hindsight cannot be used on {}: {}", config.env.id, error.what());
  }
}

void check_teachers(const RunSpec& spec, const Log& log) {
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const std::string path = spec.algorithm(p).teacher();
    if (path.empty() || spec.policies[p].frozen) continue;
    try {
      const std::string wrappers =
          Teacher(path, spec.policies[p], spec.config(p)).other_wrappers(spec.config());
      if (wrappers.empty() || !log) continue;
      log(Severity::warning,
          fmt::format("the teacher was trained behind env.wrappers = {}, and is now shown what the "
                      "student's environment gives; see that its keys mean the same",
                      wrappers));
    } catch (const Error& error) {
      spec.config(p).refuse("algorithm.teacher", "{} cannot be the teacher: {}", path, error.what());
    }
  }
}

}  // namespace

void check_worker_count(const RunSpec& spec, const Log& log) {
  const Config& config = spec.config();
  const DataPlan& plan = spec.plan;
  if (config.nodes.with(Role::worker).empty()) return;
  if (plan.shards() > config.total_workers()) {
    config.refuse("replay.shards",
                  "{} replay shards need as many workers, and workers.count gives {}; lower replay.shards",
                  plan.shards(), config.total_workers());
  }
  if (!log || plan.synchronous || plan.replay) return;
  const auto fragment = static_cast<int64_t>(config.workers.envs * plan.fragment_steps);
  const int64_t lag = static_cast<int64_t>(config.total_workers()) / ((plan.batch_steps - 1) / fragment + 1);
  if (lag <= plan.max_policy_lag) return;
  log(Severity::warning,
      fmt::format("with {} workers a fragment is about {} updates old, so most will be dropped; raise "
                  "algorithm.max_policy_lag from {}, or use fewer workers with more environments",
                  config.total_workers(), lag, plan.max_policy_lag));
}

void warn_of_environment(const RunSpec& spec, const Log& log) {
  for (const std::string& warning : spec.env.notes.warnings) log(Severity::warning, warning);
  const Config& config = spec.config();
  if (config.env.seeding == "never_repeats") {
    log(Severity::warning,
        fmt::format(
            "{} played other episodes from the same seed and actions, so runs and evaluations will not "
            "repeat; draw all its randomness from {}, and keep nothing across a reset",
            config.env.id, config.env.is_python() ? "the seed that reset() is given" : "its `rng`"));
  } else if (config.env.seeding == "always_repeats") {
    log(Severity::warning,
        fmt::format(
            "{} played the same episode from every seed, so an evaluation is one episode many times over; "
            "if it is meant to be random, see that a reset does not put its own seed back",
            config.env.id));
  }
}

void check_run(const RunSpec& spec, const Log& log) {
  if (log) warn_of_environment(spec, log);
  if (log) warn_of_few_rounds(spec, log);
  if (log) warn_of_small_shares(spec, spec.config().total_learners(), log);
  for (const PolicySpec& policy : spec.policies) {
    if (const std::string inputs = describe_inputs(policy); log && !inputs.empty())
      log(Severity::info, inputs);
  }
  check_goals(spec);
  static_cast<void>(MirrorSettings(spec.config()));
  evaluation_spec(spec);
  check_worker_count(spec, log);
}

void check_machine(const RunSpec& spec, const NodeEntry& node, const Log& log) {
  if (node.has(Role::coordinator)) check_run(spec, log);
  if (log && node.has(Role::learner) && !spec.config().nodes.lists(node.name))
    warn_of_small_shares(spec, spec.config().total_learners() + spec.on(node).learners, log);
  spec.check_devices(node);
  if (spec.on(node).learners > 0) check_teachers(spec, log);
  const auto* adapter = dynamic_cast<const EnvAdapter*>(spec.config().env.factory.get());
  if (adapter && node.has(Role::worker)) adapter->check_machine();
  // A wrong TROUPE_CORES is refused here, where no actor has begun.
  cpu_limit();
  if (log) warn_of_threads(spec, node, log);
  const MemoryEstimate estimate = estimate_memory(spec, node);
  const double limit = memory_limit();
  if (estimate.total() <= limit) return;
  const double replay = estimate.replay + estimate.checkpoint;
  const char* key = estimate.python > std::max({replay, estimate.models, estimate.fragments})
                        ? (spec.config().env.per_process ? "workers.envs" : "workers.count")
                    : replay > std::max(estimate.models, estimate.fragments) ? "replay.capacity"
                    : estimate.models > estimate.fragments                   ? "model.hidden"
                                                                             : "workers.envs";
  spec.config().refuse(key, "the run needs about {} of memory and this machine has {}; lower {}",
                       byte_size(estimate.total()), byte_size(limit), in_quotes(key));
}

}  // namespace troupe
