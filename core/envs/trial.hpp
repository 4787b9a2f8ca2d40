#pragma once

#include "core/envs/vector_env.hpp"

namespace troupe {

/// An allowed action, drawn evenly; from a standard normal where the bounds are infinite.
void random_action(const Space& space, std::span<const uint8_t> mask, Rng& rng, std::span<float> action);

struct Trial {
  size_t episodes = 0;
  double mean_return = 0;
  std::string objection;  ///< About the first observation that lay outside its space, if any did.
};

/// Plays an environment at random. Throws whatever training on it would.
Trial try_env(const EnvMaker& make, const EnvSpec& spec, const std::string& name, size_t steps, uint64_t seed,
              const Curriculum& curriculum = {});

}  // namespace troupe
