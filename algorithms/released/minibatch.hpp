#pragma once

#include <vector>

#include "core/algorithm/learner.hpp"
#include "core/kernels/matrix.hpp"

namespace troupe {

/// One learner's rows of a minibatch. Each matrix has a column for each of them.
struct PolicyMinibatch {
  enum Number : unsigned char { old_log_prob, advantage, value_target, number_count };

  /// Fills all but `numbers` from these rows of `data`. For a recurrent model they are sequences, in
  /// the order that `by_step` describes; without it, each row is a sequence of its own.
  void gather(const Batch& data, std::span<const uint32_t> picked, const AgentSpec& agent,
              const Encoder& encoder, std::span<const size_t> by_step = {});
  void gather(Number number, std::span<const float> column, std::span<const uint32_t> picked);

  size_t rows = 0;
  bool evaluated_once = false;  ///< Has no effect.
  std::vector<float> inputs;    ///< [rows, inputs].
  kernels::Matrix actions;
  kernels::Matrix mask_bias;  ///< Added to the logits; it has no rows without masks.
  kernels::Matrix numbers;    ///< A row for each `Number`.

  /// Sequences are packed, with no padding: first every one's first step, longest sequence first,
  /// then every second step, and so on. This has the number of sequences that reach each step.
  std::vector<size_t> sequences_by_step;
  Array states;  ///< [sequences, state size], before their first steps.
};

}  // namespace troupe
