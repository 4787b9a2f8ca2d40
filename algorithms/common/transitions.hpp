#pragma once

#include <vector>

#include "core/learning/data_plan.hpp"
#include "core/learning/learner.hpp"

namespace troupe {

/// One learner's rows of a minibatch from replay. The pointers last as long as the draw.
struct Transitions {
  /// Takes the shard's rows of one of the draw's minibatches, and encodes their observations.
  void take(const Batch& draw, size_t minibatch, size_t batch_size, Shard shard, const Encoder& encoder);

  size_t rows = 0;
  size_t first = 0;                        ///< Where they start in the whole minibatch.
  float scale = 0;                         ///< One over the rows of the whole minibatch.
  std::vector<float> inputs, next_inputs;  ///< [rows, inputs].
  const float* action = nullptr;
  const float* reward = nullptr;
  const float* discount = nullptr;
  const float* weight = nullptr;  ///< Null without priorities.
  const uint8_t* mask = nullptr;  ///< Both are null without masks.
  const uint8_t* next_mask = nullptr;
};

/// For `LossLayout::errors`.
inline size_t error_count(const ReplayPlan& replay) {
  return replay.prioritized() ? replay.batch_size : 0;
}

}  // namespace troupe
