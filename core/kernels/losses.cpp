#include "core/kernels/losses.hpp"

#include <cmath>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/losses.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

void categorical_forward(const Categorical& c, Matrix& logits, float* log_prob, float* entropy) {
  for (size_t i = 0; i < c.rows; i += lanes) {
    Vec peak = load(logits[c.first] + i);
    for (size_t j = 1; j < c.choices; ++j) peak = hn::Max(peak, load(logits[c.first + j] + i));
    Vec mass = splat(0);
    Vec weighted = splat(0);
    for (size_t j = 0; j < c.choices; ++j) {
      const Vec shifted = load(logits[c.first + j] + i) - peak;
      const Vec share = exponential(shifted);
      mass += share;
      weighted = hn::MulAdd(share, shifted, weighted);
    }
    const Vec log_mass = hn::Log(Tag(), mass);
    const Vec action = load(c.action + i);
    Vec chosen = splat(0);
    for (size_t j = 0; j < c.choices; ++j) {
      const Vec normalised = load(logits[c.first + j] + i) - peak - log_mass;
      store(normalised, logits[c.first + j] + i);
      chosen = hn::IfThenElse(action == splat(static_cast<float>(j)), normalised, chosen);
    }
    store(load(log_prob + i) + chosen, log_prob + i);
    store(load(entropy + i) + log_mass - weighted / mass, entropy + i);
  }
}

void categorical_backward(const Categorical& c, const Matrix& log_probs, const float* log_prob_slope,
                          float entropy_slope, Matrix& gradient) {
  for (size_t i = 0; i < c.rows; i += lanes) {
    Vec entropy = splat(0);
    for (size_t j = c.first; j < c.first + c.choices; ++j) {
      const Vec chance = exponential(load(log_probs[j] + i));
      entropy = hn::NegMulAdd(chance, load(log_probs[j] + i), entropy);
      store(chance, gradient[j] + i);
    }
    const Vec action = load(c.action + i);
    const Vec slope = load(log_prob_slope + i);
    for (size_t j = 0; j < c.choices; ++j) {
      const Vec chance = load(gradient[c.first + j] + i);
      const Vec taken = hn::IfThenElseZero(action == splat(static_cast<float>(j)), splat(1));
      const Vec surprise = load(log_probs[c.first + j] + i) + entropy;
      store(slope * (taken - chance) - splat(entropy_slope) * chance * surprise, gradient[c.first + j] + i);
    }
  }
}

void gaussian_forward(const Gaussian& g, float* log_prob, float* entropy) {
  const Vec precision = splat(std::exp(-g.log_std));
  for (size_t i = 0; i < g.rows; i += lanes) {
    const Vec z = (load(g.action + i) - load(g.mean + i)) * precision;
    store(load(log_prob + i) - hn::MulAdd(z * z, splat(0.5F), splat(g.log_std + half_log_two_pi)),
          log_prob + i);
    store(load(entropy + i) + splat(g.log_std + half_log_two_pi + 0.5F), entropy + i);
  }
}

float gaussian_backward(const Gaussian& g, const float* log_prob_slope, float entropy_slope,
                        float* mean_gradient) {
  const Vec precision = splat(std::exp(-g.log_std));
  Vec spread_gradient = splat(0);
  for (size_t i = 0; i < g.rows; i += lanes) {
    const Vec z = (load(g.action + i) - load(g.mean + i)) * precision;
    const Vec slope = load(log_prob_slope + i);
    store(slope * z * precision, mean_gradient + i);
    spread_gradient += first(g.rows - i, slope * (z * z - splat(1)));
  }
  return total(spread_gradient) + entropy_slope * static_cast<float>(g.rows);
}

SurrogateSums surrogate_loss(const Surrogate& s, float* log_prob_slope) {
  const Vec one = splat(1);
  Vec gain = splat(0);
  Vec kl = splat(0);
  Vec clipped = splat(0);
  for (size_t i = 0; i < s.rows; i += lanes) {
    const size_t left = s.rows - i;
    const Vec advantage = load(s.advantage + i);
    const Vec log_ratio = load(s.log_prob + i) - load(s.old_log_prob + i);
    const Vec ratio = exponential(log_ratio);
    kl += first(left, ratio - one - log_ratio);
    if (s.clip == 0) {
      gain += first(left, load(s.log_prob + i) * advantage);
      store(advantage * splat(-s.scale), log_prob_slope + i);
      continue;
    }
    const Vec plain = ratio * advantage;
    const Vec held = hn::Min(hn::Max(ratio, splat(1 - s.clip)), splat(1 + s.clip)) * advantage;
    gain += first(left, hn::IfThenElse(held < plain, held, plain));
    clipped += first(left, hn::IfThenElseZero(hn::Abs(ratio - one) > splat(s.clip), one));
    store(hn::IfThenZeroElse(held < plain, plain * splat(-s.scale)), log_prob_slope + i);
  }
  return {-total(gain) * s.scale, total(kl) * s.scale, total(clipped) * s.scale};
}

float squared_error(size_t rows, const float* value, const float* target, float slope, float* gradient) {
  Vec squares = splat(0);
  for (size_t i = 0; i < rows; i += lanes) {
    const Vec error = first(rows - i, load(value + i) - load(target + i));
    squares = hn::MulAdd(error, error, squares);
    store(error * splat(slope), gradient + i);
  }
  return total(squares);
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(categorical_forward);
HWY_EXPORT(categorical_backward);
HWY_EXPORT(gaussian_forward);
HWY_EXPORT(gaussian_backward);
HWY_EXPORT(surrogate_loss);
HWY_EXPORT(squared_error);

void categorical_forward(const Categorical& c, Matrix& logits, float* log_prob, float* entropy) {
  HWY_DYNAMIC_DISPATCH(categorical_forward)(c, logits, log_prob, entropy);
}

void categorical_backward(const Categorical& c, const Matrix& log_probs, const float* log_prob_slope,
                          float entropy_slope, Matrix& gradient) {
  HWY_DYNAMIC_DISPATCH(categorical_backward)(c, log_probs, log_prob_slope, entropy_slope, gradient);
}

void gaussian_forward(const Gaussian& g, float* log_prob, float* entropy) {
  HWY_DYNAMIC_DISPATCH(gaussian_forward)(g, log_prob, entropy);
}

float gaussian_backward(const Gaussian& g, const float* log_prob_slope, float entropy_slope,
                        float* mean_gradient) {
  return HWY_DYNAMIC_DISPATCH(gaussian_backward)(g, log_prob_slope, entropy_slope, mean_gradient);
}

SurrogateSums surrogate_loss(const Surrogate& s, float* log_prob_slope) {
  return HWY_DYNAMIC_DISPATCH(surrogate_loss)(s, log_prob_slope);
}

float squared_error(size_t rows, const float* value, const float* target, float slope, float* gradient) {
  return HWY_DYNAMIC_DISPATCH(squared_error)(rows, value, target, slope, gradient);
}

}  // namespace troupe::kernels
#endif
