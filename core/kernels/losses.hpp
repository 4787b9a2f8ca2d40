#pragma once

// The parts of a policy-gradient loss, vectorised along the batch. Every pointer is to a row of a
// `Matrix` with `rows` columns, so it can be read and written up to a whole vector past the end.

#include <cstddef>

#include "core/kernels/matrix.hpp"

namespace troupe::kernels {

constexpr float half_log_two_pi = 0.9189385332046727F;

/// What is added to the logit of a choice that the mask forbids. Its chance is then exactly 0.
constexpr float forbidden_logit = -1e9F;

/// One categorical choice, whose logits are rows `first` to `first + choices` of a matrix.
struct Categorical {
  size_t rows = 0;
  size_t first = 0;
  size_t choices = 0;
  const float* action = nullptr;
};

/// Turns the logits into log-probabilities, and adds to each row's `log_prob` and `entropy`.
void categorical_forward(const Categorical& c, Matrix& logits, float* log_prob, float* entropy);

/// The gradient at the logits, given the loss's slope in each row's log-probability and entropy.
void categorical_backward(const Categorical& c, const Matrix& log_probs, const float* log_prob_slope,
                          float entropy_slope, Matrix& gradient);

/// One dimension of a Gaussian whose spread is the same in every row.
struct Gaussian {
  size_t rows = 0;
  const float* mean = nullptr;
  float log_std = 0;
  const float* action = nullptr;
};

/// Adds to each row's `log_prob` and `entropy`.
void gaussian_forward(const Gaussian& g, float* log_prob, float* entropy);

/// Writes the gradient at the means, and returns the gradient at `log_std`.
float gaussian_backward(const Gaussian& g, const float* log_prob_slope, float entropy_slope,
                        float* mean_gradient);

struct Surrogate {
  size_t rows = 0;
  const float* log_prob = nullptr;
  const float* old_log_prob = nullptr;
  const float* advantage = nullptr;
  float clip = 0;   ///< 0 for the plain policy gradient, `-log_prob * advantage`.
  float scale = 0;  ///< Each row's weight in the loss.
};

/// Each is summed over the rows and multiplied by the scale.
struct SurrogateSums {
  float loss = 0;
  float kl = 0;  ///< Of `ratio - 1 - log(ratio)`.
  float clipped = 0;
};

/// PPO's clipped objective (Schulman et al. 2017, eq. 7), negated. Writes its slope in `log_prob`.
SurrogateSums surrogate_loss(const Surrogate& s, float* log_prob_slope);

/// Returns the sum of `(value - target)^2`, and writes `slope * (value - target)`.
float squared_error(size_t rows, const float* value, const float* target, float slope, float* gradient);

}  // namespace troupe::kernels
