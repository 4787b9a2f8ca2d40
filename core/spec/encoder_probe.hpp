#pragma once

#include "core/spec/torch_encoder.hpp"

namespace troupe {

/// Some rows, and what a PyTorch module itself gives for them.
struct EncoderProbe {
  size_t rows = 0;
  std::vector<float> inputs;
  std::vector<float> in_acting;
  std::vector<float> weights;  ///< Of each feature, in the sum whose gradient is taken.
  std::vector<float> in_training;
  /// For each tensor in turn, that gradient; for a buffer, what the pass takes from it.
  std::vector<float> gradients;
};

/// Runs the encoder on the back end that will train it. Throws `Error`, naming what differs from the probe.
void check_against(const TorchEncoder& encoder, const EncoderProbe& probe);

}  // namespace troupe
