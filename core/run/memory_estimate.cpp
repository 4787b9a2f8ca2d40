#include "core/run/memory_estimate.hpp"

#include "core/replay/step_store.hpp"

namespace troupe {
MemoryEstimate estimate_memory(const RunSpec& spec, const NodeEntry& node, size_t worker_parts,
                               size_t evaluation_parts) {
  const Config& config = spec.config();
  const NodePlan own = spec.on(node);
  const auto learners = static_cast<double>(own.learners);
  const auto own_workers = static_cast<double>(own.workers);
  const double policies = own.central_inference && !spec.plan.worker_gradients ? 1 : own_workers;
  double own_shards = 0;
  for (size_t shard = 0; shard < spec.plan.shards(); ++shard)
    own_shards += spec.shard_node(shard) == node.name ? 1 : 0;
  const double share = own_shards / static_cast<double>(spec.plan.shards());
  // Every worker's fragments come to one shard, and to every learner.
  const double workers =
      std::max(own_workers, (learners > 0 ? 1 : share) * static_cast<double>(config.total_workers()));
  MemoryEstimate estimate;
  const auto processes = [&](size_t envs) {
    return std::ceil(static_cast<double>(envs * config.env.copies) /
                     static_cast<double>(config.env.per_process.value_or(INT64_MAX)));
  };
  const bool evaluates =
      config.evaluation.enabled &&
      node.has(config.nodes.with(Role::evaluator).empty() ? Role::coordinator : Role::evaluator);
  estimate.python = spec.env.notes.process_bytes *
                    (own_workers * static_cast<double>(worker_parts) * processes(config.workers.envs) +
                     (evaluates ? static_cast<double>(config.evaluation.workers * evaluation_parts) *
                                      processes(std::min(config.workers.envs, config.evaluation.episodes))
                                : 0));
  for (const PolicySpec& policy : spec.policies) {
    // A learner has weights, gradient, two moments, targets and two arrangements for the kernels.
    estimate.models += sizeof(float) * (7 * learners * static_cast<double>(policy.model.size()) +
                                        3 * policies * static_cast<double>(policy.model.acting_size()));
    if (config.league.enabled && policy.name == config.league.policy) {
      estimate.models += sizeof(float) * (learners + 3 * own_workers) *
                         static_cast<double>(config.league.size * policy.model.acting_size());
    }
    if (policy.frozen || !spec.plan.samples()) continue;
    const auto step_bytes = static_cast<double>(StepStore::step_bytes(policy.agent));
    const double lanes = workers * static_cast<double>(config.workers.envs * policy.agents.size());
    // Being recorded, on their way, joined into a draw and encoded by the learner.
    estimate.fragments +=
        static_cast<double>(3 + spec.plan.credit) * lanes *
        static_cast<double>(spec.plan.fragment_steps + 1) *
        (step_bytes + 16 +
         4 * static_cast<double>(policy.model.trunk().state_size() + policy.agent.global_state_size));
    if (const auto& replay = spec.plan.replay) {
      const auto table = [&](size_t frames) {
        return static_cast<double>(replay->capacity) *
               static_cast<double>(
                   StepStore::step_bytes(policy.agent, frames, policy.model.trunk().state_size()) +
                   (replay->prioritized() ? 7 : 0));
      };
      estimate.replay += share * table(replay->frames);
      if (!replay->checkpoint) continue;
      // A large table shares its frames with the checkpoint, and copies those that it overwrites meanwhile.
      constexpr double copied = StepStore::most_blocks_copied * RowBlocks::usual_block_bytes;
      const double frames = static_cast<double>(replay->capacity * policy.agent.observation.stored_bytes()) /
                            static_cast<double>(replay->frames);
      const double own = std::min(table(1), table(replay->frames) - 0.9 * frames + copied);
      const double elsewhere = std::min(table(1), table(replay->frames) + copied);
      estimate.checkpoint += share * own + (node.has(Role::coordinator) ? (1 - share) * elsewhere : 0);
    }
  }
  return estimate;
}

}  // namespace troupe
