#include "core/replay/resharding.hpp"

#include "core/replay/step_store.hpp"

namespace troupe {

std::vector<Batch> share_of_saved(const RunSpec& spec, std::span<const Batch> saved, size_t shard) {
  const size_t shards = spec.plan.shards();
  if (saved.size() == shards) return {saved[shard]};
  // Steps are dealt out as if one at a time, so that no shard gets all of the remainders.
  const auto dealt = [&](size_t steps, size_t to_first) {
    return steps / shards * to_first + std::min(steps % shards, to_first);
  };
  std::vector<size_t> earlier(spec.policies.size());
  std::vector<Batch> parts;
  for (const Batch& state : saved) {
    Batch& part = parts.emplace_back();
    if (const Array* env_steps = state.find("env_steps"))
      part.add("env_steps", Array::scalar(env_steps->value<int64_t>() / static_cast<int64_t>(shards)));
    for (size_t p = 0; p < spec.policies.size(); ++p) {
      const Batch table = state.section(spec.policies[p].name);
      if (table.empty()) continue;
      const size_t before = earlier[p];
      const size_t after = earlier[p] += table[column::reward].rows();
      part.add_section(spec.policies[p].name,
                       StepStore::slice(table, dealt(after, shard) - dealt(before, shard),
                                        dealt(after, shard + 1) - dealt(before, shard + 1)));
    }
  }
  return parts;
}

}  // namespace troupe
