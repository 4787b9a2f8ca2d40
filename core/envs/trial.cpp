#include "core/envs/trial.hpp"

#include <cmath>

#include "core/data/observation_layout.hpp"

namespace troupe {
namespace {

/// Looks at the observations of a trial.
class Inspector {
 public:
  Inspector(const VectorEnv& env, Trial& trial) : env_(env), trial_(trial) {
    for (const AgentSpec& agent : env.spec().agents) {
      const ObservationLayout layout(agent.observation.seeing(possible_images(agent.observation)));
      auto& own = leaves_.emplace_back();
      for (const ImageLeaf& image : layout.images()) own.emplace_back(image.name, image.flat_places());
    }
  }

  void inspect() {
    for (size_t i = 0; i < env_.agent_count(); ++i) {
      const Agent& agent = env_.agent(i);
      if (agent.status == Status::waiting || agent.status == Status::absent) continue;
      if (agent.pixels.empty()) {
        inspect_numbers(i);
      } else {
        const auto [low, high] = std::ranges::minmax(agent.pixels);
        trial_.pixels[""].push_back({static_cast<float>(low), static_cast<float>(high)});
      }
    }
  }

 private:
  void inspect_numbers(size_t index) {
    const std::span<const float> numbers = env_.agent(index).observation;
    for (const auto& [name, places] : leaves_[index]) {
      PixelRange& range = trial_.pixels[name].emplace_back(PixelRange{INFINITY, -INFINITY});
      for (const int64_t place : places) {
        const float pixel = numbers[static_cast<size_t>(place)];
        range = {std::min(range.low, pixel), std::max(range.high, pixel)};
      }
    }
    const AgentSpec& agent = env_.spec().agents[index];
    const std::string objection = trial_.objection.empty() ? agent.observation.objection(numbers) : "";
    if (objection.empty()) return;
    trial_.objection = fmt::format("{}, step {}: the observation of {} {}", env_.name(), env_.length(0),
                                   in_quotes(agent.name), objection);
  }

  const VectorEnv& env_;
  Trial& trial_;
  std::vector<std::vector<std::pair<std::string, std::vector<int64_t>>>> leaves_;  ///< By agent.
};

}  // namespace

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
      const bool narrowed = space.action_scale() > 0 && high - low > 2 * space.action_scale();
      const float drawn = narrowed ? space.centre(i) + space.reach(i) * static_cast<float>(rng.uniform(-1, 1))
                          : std::isfinite(high - low) ? static_cast<float>(rng.uniform(low, high))
                                                      : rng.normal();
      action[i] = std::clamp(drawn, low, high);
      if (space.whole(i)) action[i] = std::nearbyint(action[i]);
    }
  }
}

void act_at_random(VectorEnv& envs, size_t env, std::span<const Space> actions, Rng& rng) {
  for (size_t i = 0, lane = env * actions.size(); i < actions.size(); ++i, ++lane) {
    if (envs.agent(lane).status == Status::acting)
      random_action(actions[i], envs.agent(lane).mask, rng, envs.action(lane));
  }
}

std::vector<Space> actions_of(const EnvSpec& spec, std::optional<double> scale) {
  std::vector<Space> actions;
  actions.reserve(spec.agents.size());
  for (const AgentSpec& agent : spec.agents)
    actions.push_back(agent.action.narrowed_to(static_cast<float>(scale.value_or(0))));
  return actions;
}

Trial try_env(VectorEnv& env, size_t steps, uint64_t seed, std::optional<double> action_scale) {
  const std::vector<Space> actions = actions_of(env.spec(), action_scale);
  Rng rng(seed);
  Trial trial;
  try {
    Inspector inspector(env, trial);
    env.take_totals();
    env.seed(0, rng.split());
    for (bool begun = false; trial.steps < steps;
         trial.steps += static_cast<size_t>(env.take_totals().steps)) {
      if (!std::exchange(begun, true) || !env.running(0)) {
        env.reset(0);
        inspector.inspect();
      }
      act_at_random(env, 0, actions, rng);
      env.step(0, 1);
      inspector.inspect();
      if (!env.running(0))
        trial.mean_return +=
            (env.total_return(0) - trial.mean_return) / static_cast<double>(++trial.episodes);
    }
  } catch (const Error& error) {
    trial.failure = error.what();
  }
  return trial;
}

void take_findings(VectorEnv& envs, Trial& trial) {
  Metrics logged;
  envs.log(logged);
  for (const Metrics::Entry& entry : logged.entries()) {
    if (entry.name == "trial_step_seconds") trial.step_seconds = entry.value();
    if (entry.name.starts_with(Trial::shared_prefix))
      trial.shared = entry.name.substr(Trial::shared_prefix.size());
  }
}

}  // namespace troupe
