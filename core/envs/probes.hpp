#pragma once

// Experiments that compare what an environment does from the same seed. Each throws what the environment
// does.

#include "core/envs/trial.hpp"

namespace troupe {

enum class Seeding : uint8_t { works, never_repeats, always_repeats };

/// On the first of the environments.
Seeding probe_seeding(VectorEnv& envs, uint64_t seed, std::optional<double> action_scale);

/// Whether the first plays differently while the second plays too. Its episodes must repeat.
bool probe_sharing(VectorEnv& envs, uint64_t seed, std::optional<double> action_scale);

/// What an action's wide bounds mean.
struct ActionScale {
  enum class Finding : uint8_t {
    bounds,     ///< They are narrow, or actions of size 1 are too small to matter.
    saturates,  ///< Beyond `size`, it makes no difference how large an action is.
    unclear,
  };
  Finding finding = Finding::bounds;
  double size = 0;
};

/// Whether a number of an action has finite bounds around 0 that are wide enough to be meant as "no limit".
bool is_doubtful(const Space& action, size_t i);
/// Half the width of the widest such bounds; 0 if there are none.
double doubtful_reach(const EnvSpec& spec);
/// Bounds this wide are no scale, unless the environment shows that they are.
constexpr double limitless_reach = 1000;
/// Actions in the thousands may break a simulation that was never meant to get them.
inline std::optional<double> scale_to_try(const EnvSpec& spec, std::optional<double> given) {
  return given || doubtful_reach(spec) < limitless_reach ? given : 1;
}

/// On the first of the environments, whose episodes must repeat.
ActionScale probe_action_scale(VectorEnv& envs, uint64_t seed);

}  // namespace troupe
