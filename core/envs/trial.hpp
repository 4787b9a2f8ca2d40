#pragma once

#include <map>

#include "core/envs/vector_env.hpp"

namespace troupe {

/// An allowed action, drawn evenly over its range; from a standard normal where it has none.
void random_action(const Space& space, std::span<const uint8_t> mask, Rng& rng, std::span<float> action);

constexpr size_t trial_steps = 1000;

struct Trial {
  size_t steps = 0;
  size_t episodes = 0;
  double mean_return = 0;
  std::string objection = {};  ///< About the first observation that lay outside its space, if any did.
  std::string failure = {};    ///< The error that ended it early, if one did.
  /// An environment in another process logs these two: its own time for a step, and after `shared_prefix`,
  /// anything that its copies change in common.
  std::optional<double> step_seconds = {};
  std::string shared = {};
  static constexpr std::string_view shared_prefix = "trial_shares/";
  /// For each leaf that could be an image: the lowest and highest value of each observation.
  std::map<std::string, std::vector<PixelRange>> pixels = {};
};

/// Plays the first of some environments at random, until it has taken `steps` or has failed.
Trial try_env(VectorEnv& env, size_t steps, uint64_t seed, std::optional<double> action_scale = {});

/// Adds what the environments have logged of themselves.
void take_findings(VectorEnv& envs, Trial& trial);

/// Chooses an environment's next actions at random.
void act_at_random(VectorEnv& envs, size_t env, std::span<const Space> actions, Rng& rng);

/// Each agent's action, narrowed to any scale.
std::vector<Space> actions_of(const EnvSpec& spec, std::optional<double> scale = {});

}  // namespace troupe
