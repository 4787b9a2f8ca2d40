#include "core/rollout/fragment_source.hpp"

#include "core/envs/adapter.hpp"
#include "core/rollout/sampler_team.hpp"

namespace troupe {

std::unique_ptr<FragmentSource> FragmentSource::make(const RunSpec& spec, const WorkerId& id,
                                                     const WorkerThreads& threads) {
  const auto* adapter = dynamic_cast<const EnvAdapter*>(spec.config().env.factory.get());
  if (auto served = adapter ? adapter->serve(spec, id) : nullptr) return served;
  return std::make_unique<SamplerTeam>(spec, id, threads);
}

}  // namespace troupe
