#pragma once

// The tanh-squashed Gaussian, for one number of an action.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/kernels/losses.hpp"

namespace troupe {

constexpr float least_log_std = -10;
constexpr float most_log_std = 2;
/// A recorded action on a bound is moved in to this, since tanh never reaches 1.
constexpr float widest_action = 0.999F;

/// log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
inline float log_tanh_slope(float u) {
  return 2 * (std::numbers::ln2_v<float> - std::abs(u) - std::log1p(std::exp(-2 * std::abs(u))));
}

/// The action tanh(mean + deviation * noise).
struct Squashed {
  Squashed(float mean, float raw_log_std, float noise)
      : log_std(std::clamp(raw_log_std, least_log_std, most_log_std)),
        offset(std::exp(log_std) * noise),
        action(std::tanh(mean + offset)),
        log_prob(-0.5F * noise * noise - log_std - kernels::half_log_two_pi - log_tanh_slope(mean + offset)) {
  }

  float log_std;
  float offset;
  float action;
  float log_prob;
};

}  // namespace troupe
