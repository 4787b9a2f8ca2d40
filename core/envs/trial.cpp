#include "core/envs/trial.hpp"

#include <cmath>

namespace troupe {

void random_action(const Space& space, std::span<const uint8_t> mask, Rng& rng, std::span<float> action) {
  size_t first = 0;
  for (size_t i = 0; i < space.size(); ++i) {
    const float low = space.low()[i];
    const float high = space.high()[i];
    if (const size_t choices = space.choices()[i]; choices > 0) {
      size_t choice = rng.below(choices);
      while (!mask.empty() && !mask[first + choice]) choice = rng.below(choices);
      action[i] = static_cast<float>(choice);
      first += choices;
    } else {
      action[i] = std::clamp(
          std::isfinite(high - low) ? static_cast<float>(rng.uniform(low, high)) : rng.normal(), low, high);
      if (space.whole(i)) action[i] = std::nearbyint(action[i]);
    }
  }
}

Trial try_env(const EnvMaker& make, const EnvSpec& spec, const std::string& name, size_t steps, uint64_t seed,
              const Curriculum& curriculum) {
  VectorEnv env(make, spec, 1, name);
  env.follow(curriculum);
  Rng rng(seed);
  env.seed(0, rng.split());
  Trial trial;
  const auto inspect = [&] {
    for (size_t i = 0; i < env.agent_count() && trial.objection.empty(); ++i) {
      const Agent& agent = env.agent(i);
      if (agent.status == Status::waiting || agent.status == Status::absent || !agent.pixels.empty())
        continue;
      const std::string objection = spec.agents[i].observation.objection(agent.observation);
      if (objection.empty()) continue;
      trial.objection = fmt::format("{}, step {}: the observation of {} {}", name, env.length(0),
                                    in_quotes(spec.agents[i].name), objection);
    }
  };
  for (size_t step = 0; step < steps; step += static_cast<size_t>(env.take_totals().steps)) {
    if (!env.running(0)) {
      env.reset(0);
      inspect();
    }
    for (size_t i = 0; i < env.agent_count(); ++i) {
      if (env.agent(i).status == Status::acting)
        random_action(spec.agents[i].action, env.agent(i).mask, rng, env.action(i));
    }
    env.step();
    inspect();
    if (!env.running(0))
      trial.mean_return += (env.total_return(0) - trial.mean_return) / static_cast<double>(++trial.episodes);
  }
  return trial;
}

}  // namespace troupe
