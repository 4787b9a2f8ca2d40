#include "core/run/memory_estimate.hpp"

#include "core/envs/adapter.hpp"
#include "core/replay/step_store.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

void warn_of_threads(const RunSpec& spec, const NodeEntry& node, const Log& log) {
  const Config& config = spec.config();
  if (node.has(Role::learner) && spec.learner_threads() < config.learners.threads) {
    log(Severity::warning,
        fmt::format("learners.threads is {}, and the limit of {} CPUs leaves each learner {}",
                    config.learners.threads, cpu_limit(), spec.learner_threads()));
  }
  const std::optional<double> quota = ContainerLimits::read().cpus;
  if (node.has(Role::worker) && quota && static_cast<double>(config.workers.count) > std::ceil(*quota)) {
    log(Severity::warning,
        fmt::format("workers.count is {}, and this container may use {} CPUs, so busy workers "
                    "will be throttled",
                    config.workers.count, *quota));
  }
}

}  // namespace

MemoryEstimate estimate_memory(const RunSpec& spec, const NodeEntry& node) {
  const Config& config = spec.config();
  const auto learners = static_cast<double>(node.has(Role::learner) ? config.learners.count : 0);
  const auto own_workers = static_cast<double>(node.has(Role::worker) ? config.workers.count : 0);
  // The fragments of every worker come to the shards and the learners.
  const double workers = node.is_hub() ? static_cast<double>(config.total_workers()) : own_workers;
  double own_shards = 0;
  for (size_t shard = 0; shard < spec.plan.shards(); ++shard)
    own_shards += spec.shard_node(shard) == node.name ? 1 : 0;
  const double share = own_shards / static_cast<double>(spec.plan.shards());
  MemoryEstimate estimate;
  for (const PolicySpec& policy : spec.policies) {
    // A learner has weights, gradient, two moments, targets and two arrangements for the kernels.
    estimate.models += sizeof(float) * (7 * learners * static_cast<double>(policy.model.size()) +
                                        3 * own_workers * static_cast<double>(policy.model.acting_size()));
    if (policy.frozen || spec.plan.offline) continue;
    const auto step_bytes = static_cast<double>(StepStore::step_bytes(policy.agent));
    const double lanes = workers * static_cast<double>(config.workers.envs * policy.agents.size());
    // Being recorded, on their way, joined into a draw and encoded by the learner.
    estimate.fragments += static_cast<double>(3 + spec.plan.credit) * lanes *
                          static_cast<double>(spec.plan.fragment_steps + 1) *
                          (step_bytes + 16 + 4 * static_cast<double>(policy.model.trunk().state_size()));
    if (const auto& replay = spec.plan.replay) {
      const double table =
          static_cast<double>(replay->capacity) * (step_bytes + (replay->prioritized() ? 7 : 0));
      estimate.replay += share * table;
      if (replay->checkpoint) estimate.checkpoint += (node.has(Role::coordinator) ? 1 : share) * table;
    }
  }
  return estimate;
}

void check_machine(const RunSpec& spec, const NodeEntry& node, const Log& log) {
  if (node.has(Role::learner)) spec.check_devices();
  const auto* adapter = dynamic_cast<const EnvAdapter*>(spec.config().env.factory.get());
  if (adapter && node.has(Role::worker)) adapter->check_machine();
  if (log) warn_of_threads(spec, node, log);
  const MemoryEstimate estimate = estimate_memory(spec, node);
  const double limit = memory_limit();
  if (estimate.total() <= limit) return;
  const double replay = estimate.replay + estimate.checkpoint;
  const char* key = replay > std::max(estimate.models, estimate.fragments) ? "replay.capacity"
                    : estimate.models > estimate.fragments                 ? "model.hidden"
                                                                           : "workers.envs";
  spec.config().refuse(key, "the run needs about {} of memory and this machine has {}; lower {}",
                       byte_size(estimate.total()), byte_size(limit), in_quotes(key));
}

}  // namespace troupe
