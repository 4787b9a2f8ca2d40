#pragma once

#include <optional>

#include "core/envs/vector_env.hpp"

namespace troupe {

/// What an environment shows in a few seeded episodes of random actions, by which two machines' can be
/// compared.
struct EnvSample {
  /// A row for each step, from the reset on. Where an environment shows many numbers, it has sums of them.
  using Rows = std::vector<std::vector<float>>;
  std::vector<Rows> episodes;
};

/// Of the first of the environments, in a few seconds at most. It is empty if that does not repeat itself.
EnvSample sample_env(VectorEnv& envs, std::optional<double> action_scale);

/// Plays the same episodes, and says where they differ by more than rounding; nothing if they do not.
/// `theirs` names the machine that took the sample.
std::string difference_from(const EnvSample& sample, const std::string& theirs, VectorEnv& envs,
                            std::optional<double> action_scale);

}  // namespace troupe
