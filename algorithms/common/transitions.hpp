#pragma once

#include <vector>

#include "core/algorithm/data_plan.hpp"
#include "core/algorithm/learner.hpp"

namespace troupe {

/// One learner's rows of a minibatch from replay. The pointers last as long as the draw.
struct Transitions {
  /// Takes consecutive rows of one of the draw's minibatches, and encodes their observations.
  void take(const Batch& draw, std::span<const uint32_t> picked, size_t batch_size, const Encoder& encoder);

  size_t rows = 0;
  size_t first = 0;                        ///< Where they start in the whole minibatch.
  float scale = 0;                         ///< One over the rows of the whole minibatch.
  std::vector<float> inputs, next_inputs;  ///< [rows, inputs].
  const float* action = nullptr;
  const float* reward = nullptr;
  const float* discount = nullptr;
  const float* weight = nullptr;       ///< Null without priorities.
  const uint8_t* next_mask = nullptr;  ///< Null without masks.
};

/// For `LossLayout::errors`.
inline size_t error_count(const ReplayPlan& replay) {
  return replay.prioritized() ? replay.batch_size : 0;
}

}  // namespace troupe
