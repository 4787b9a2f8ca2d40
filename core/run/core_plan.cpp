#include "core/run/core_plan.hpp"

#include "core/learner/graph_algorithm.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

/// About what a request to a Python process costs, beside its steps.
constexpr double request_seconds = 50e-6;
/// In multiplications: a built-in environment's step with all that is done for it, and what a thread must
/// have of a fragment to be worth waking.
constexpr size_t step_work = 5000, least_fragment_work = 1 << 25;
/// More weights than this are in no core's cache, so one pass over them had better serve every environment.
constexpr size_t cached_weights = 1 << 19;

/// What all the nodes on one machine run, as far as the config shows.
struct Machine {
  size_t nodes = 0, workers = 0, learners = 0;
};

Machine machine_of(const RunSpec& spec, const NodeEntry& node) {
  const Config& config = spec.config();
  const std::optional<Address>& head = config.nodes.head().address;
  const bool all_are_here = config.nodes_are_local || (head && head->is_loopback());
  Machine machine;
  const auto count = [&](const NodeEntry& one) {
    const NodePlan own = spec.on(one);
    ++machine.nodes;
    machine.workers += own.workers;
    machine.learners += own.learners;
  };
  count(node);
  for (const NodeEntry& other : config.nodes.listed()) {
    const bool has_same_host = node.address && other.address && node.address->host == other.address->host;
    if (other.name != node.name && (all_are_here || has_same_host)) count(other);
  }
  return machine;
}

/// Empty if a worker's environments may be in several threads or processes.
std::string why_undivided(const RunSpec& spec) {
  const auto& env = spec.config().env;
  if (!spec.plan.synchronous) return "an asynchronous run's results follow its workers";
  if (spec.env.steps_together) return "a vector environment is not divided";
  if (!env.is_python()) return env.factory->is_built_in() ? "" : "a C++ environment may not be thread-safe";
  if (env.per_process) return "env.per_process sets the processes";
  if (env.copies_share == "state") return "its copies share state";
  if (spec.config().version < 3 && env.copies_share.empty())
    return "this config_version has no trial, which would show whether copies share state";
  return spec.env.notes.holds.empty() ? "" : "each process takes " + spec.env.notes.holds;
}

/// Whether several samplers give the steps that one would, and need no code of the user's to be thread-safe.
bool may_sample_apart(const RunSpec& spec, const NodePlan& own) {
  size_t weights = 0;
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    if (spec.policies[p].backend != Backend::fused ||
        !dynamic_cast<const GraphAlgorithm*>(&spec.algorithm(p)))
      return false;
    weights += spec.policies[p].model.acting_size();
  }
  return weights <= cached_weights && !own.central_inference && !spec.league &&
         spec.config().callbacks.empty();
}

size_t work_of_a_step(const RunSpec& spec) {
  size_t work = 0;
  for (const PolicySpec& policy : spec.policies) {
    size_t own = step_work;
    for (const NetworkSpec& network : policy.model.networks())
      own += network.offset < policy.model.acting_size() ? network.products() : 0;
    work += own * policy.agents.size();
  }
  return work;
}

bool divides_evaluation(const Config& config) {
  return config.evaluation.enabled && config.evaluation.workers == 1 && config.env.is_python() &&
         config.workers.count.is_auto;
}

/// Into how many parts, of at most `most`, a worker's environments go. `limit` is set to what held it back.
size_t parts_of_worker(const RunSpec& spec, const NodeEntry& node, const Machine& machine, size_t most,
                       std::string& limit) {
  const Config& config = spec.config();
  const size_t envs = config.workers.envs;
  size_t parts = std::min(most, envs);
  const auto hold_to = [&](double bound, std::string why) {
    if (parts == 1 || bound >= static_cast<double>(parts)) return;
    parts = static_cast<size_t>(std::max(bound, 1.0));
    limit = std::move(why);
  };
  if (const std::string why = why_undivided(spec); !why.empty()) hold_to(1, why);
  const char* cheap = "the steps are too cheap for more to pay";
  if (!config.env.is_python()) {
    hold_to(static_cast<double>(envs * spec.plan.fragment_steps * work_of_a_step(spec)) / least_fragment_work,
            cheap);
  } else if (parts > 1) {
    if (spec.step_seconds)
      hold_to(static_cast<double>(envs * config.env.copies) * *spec.step_seconds / request_seconds, cheap);
    // The further processes may take half of what the run leaves, since environments grow as they are played.
    const double left =
        available_memory() / static_cast<double>(machine.nodes) - estimate_memory(spec, node).total();
    hold_to(1 + left / (divides_evaluation(config) ? 4 : 2) / std::max(spec.env.notes.process_bytes, 1.0),
            "memory is short");
  }
  // The largest part sets the pace, so there are no more than that needs.
  const size_t largest = (envs + parts - 1) / parts;
  return (envs + largest - 1) / largest;
}

size_t own_threads(const RunSpec& spec, const NodePlan& own, const CorePlan& plan) {
  const Config& config = spec.config();
  const size_t each_worker =
      std::max(plan.worker.samplers, plan.worker.acting) + (spec.plan.worker_gradients ? 1 : 0);
  return own.workers * each_worker + (own.central_inference ? plan.inference_threads : 0) +
         own.learners * plan.learner_threads + (spec.plan.synchronous ? 0 : spec.plan.shards()) +
         (config.evaluation.enabled ? config.evaluation.workers : 0) + 2;
}

}  // namespace

CorePlan plan_cores(const RunSpec& spec, const NodeEntry& node, size_t budget) {
  const Config& config = spec.config();
  const NodePlan own = spec.on(node);
  const Machine machine = machine_of(spec, node);
  CorePlan plan{.cores = cpu_limit()};
  const auto each = [](size_t whole, size_t takers) {
    return std::max<size_t>(whole / std::max<size_t>(takers, 1), 1);
  };
  if (!own.learner_threads.is_auto)
    plan.learner_threads = std::min<size_t>(own.learner_threads, each(plan.cores, own.learners));
  const auto spare_threads = [&] {
    return budget == 0 ? SIZE_MAX / 2 : budget - std::min(budget, own_threads(spec, own, plan));
  };

  // Workers and learners that take turns each have all the cores. Under replay, workers often wait anyway.
  const bool take_turns = spec.plan.synchronous && !config.env.is_external();
  const size_t by_worker = config.env.is_external() || spec.plan.worker_gradients ? 2 : 1;
  const size_t busy = take_turns ? 0 : machine.workers * by_worker / (spec.plan.replay ? 2 : 1);
  const size_t free = plan.cores - std::min(plan.cores, busy);

  if (own.workers > 0 && own.divides_workers) {
    const size_t most = std::min(each(plan.cores, machine.workers), 1 + spare_threads() / 2 / own.workers);
    const size_t parts = parts_of_worker(spec, node, machine, most, plan.limit);
    if (parts > 1 && may_sample_apart(spec, own)) {
      plan.worker.samplers = parts;
    } else {
      plan.worker.processes = config.env.is_python() ? parts : 1;
      plan.worker.acting = take_turns && !own.central_inference ? most : 1;
    }
  }
  if (divides_evaluation(config)) {
    const size_t most =
        std::min({each(plan.cores, machine.nodes), config.evaluation.episodes, 1 + spare_threads() / 2});
    std::string limit;
    plan.evaluation_processes = parts_of_worker(spec, node, machine, most, limit);
  }
  if (own.central_inference && own.worker_device == "cpu") {
    plan.inference_threads =
        std::min(take_turns ? each(plan.cores, machine.workers / own.workers) : each(free, 2),
                 1 + spare_threads() / 2);
  }
  // libtorch's sums follow its threads.
  const bool on_kernels =
      own.learners > 0 && spec.policies[0].backend_on(own.learner_device(0)) == Backend::fused;
  if (own.learner_threads.is_auto && on_kernels) {
    const size_t inferring = take_turns ? 0 : plan.inference_threads - 1;
    plan.learner_threads =
        std::min(each(free - inferring, machine.learners), 1 + spare_threads() / own.learners);
  }
  plan.all_threads = own_threads(spec, own, plan);
  return plan;
}

std::string CorePlan::describe(const NodePlan& node) const {
  const auto counted = [](size_t count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  std::string text = counted(cores, "core");
  if (node.workers > 0) {
    text += "; " + counted(node.workers, "worker");
    if (worker.samplers > 1) text += fmt::format(" on {} threads", worker.samplers);
    if (worker.processes > 1) text += fmt::format(" with {} Python processes", worker.processes);
    if (worker.acting > 1) text += fmt::format(", acting on up to {} threads", worker.acting);
    if (!limit.empty()) text += " (" + limit + ")";
  }
  if (node.central_inference) text += "; inference on up to " + counted(inference_threads, "thread");
  if (node.learners > 0)
    text += fmt::format("; {} on up to {}", counted(node.learners, "learner"),
                        counted(learner_threads, "thread"));
  return text;
}

}  // namespace troupe
