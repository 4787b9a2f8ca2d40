#pragma once

// The tanh-squashed Gaussian and its noise, vectorised along the batch.

#include <span>

#include "core/kernels/matrix.hpp"
#include "core/support/rng.hpp"

namespace troupe::kernels {

constexpr float least_log_std = -10;
constexpr float most_log_std = 2;

/// Fills `values` as `Rng::normal` would, up to rounding.
void draw_normal(Rng& rng, std::span<float> values);

/// One number of the action `tanh(mean + deviation * noise)`. Every pointer is to a row of a `Matrix`
/// with `rows` columns.
struct Squashing {
  size_t rows = 0;
  const float* mean = nullptr;
  const float* log_std = nullptr;  ///< Before it is held within its bounds.
  float* offset = nullptr;         ///< Given as the noise, and left as `deviation * noise`.
  float* action = nullptr;
};

/// Writes the action, and adds to each row's `log_prob`.
void squash(const Squashing& s, float* log_prob);

/// The gradient at the mean and the log deviation, given the loss's slope in the log-probability and in
/// each row's action.
void squash_backward(const Squashing& s, float log_prob_slope, const float* action_slope, float* at_mean,
                     float* at_log_std);

}  // namespace troupe::kernels
