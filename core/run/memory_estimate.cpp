#include "core/run/memory_estimate.hpp"

#include <fstream>

#include <unistd.h>

#include "core/replay/step_store.hpp"

namespace troupe {

double memory_limit() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double contained = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> contained ? std::min(physical, contained) : physical;
}

MemoryEstimate estimate_memory(const RunSpec& spec) {
  const Config& config = spec.config();
  const auto workers = static_cast<double>(config.workers.count);
  MemoryEstimate estimate;
  for (const PolicySpec& policy : spec.policies) {
    // A learner has weights, gradient, two moments, targets and two arrangements for the kernels.
    estimate.models += sizeof(float) * (7 * static_cast<double>(config.learners.count * policy.model.size()) +
                                        3 * workers * static_cast<double>(policy.model.acting_size()));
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
      estimate.replay += table;
      estimate.checkpoint += replay->checkpoint ? table : 0;
    }
  }
  return estimate;
}

void check_memory(const RunSpec& spec) {
  const MemoryEstimate estimate = estimate_memory(spec);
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
