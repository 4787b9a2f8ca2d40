#include "core/kernels/squashing.hpp"

#include "core/kernels/losses.hpp"
#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/squashing.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

void draw_normal(Rng& rng, float* values, size_t count) {
  constexpr size_t block = 64;
  float radius[block] = {};
  float turn[block] = {};
  for (size_t done = 0; done < count; done += block) {
    const size_t size = HWY_MIN(block, count - done);
    for (size_t i = 0; i < size; ++i) {
      const uint64_t bits = rng.next();
      radius[i] = static_cast<float>(static_cast<int32_t>(bits >> 40) + 1) * 0x1p-24F;
      turn[i] = static_cast<float>(static_cast<int32_t>(bits & 0xffffff)) * 0x1p-24F;
    }
    for (size_t i = 0; i < size; i += lanes) {
      const Vec length = hn::Sqrt(hn::Abs(splat(2) * hn::Log(Tag(), load(radius + i))));
      store(length * hn::Cos(Tag(), splat(2 * std::numbers::pi_v<float>) * load(turn + i)), turn + i);
    }
    std::copy_n(turn, size, values + done);
  }
}

HWY_INLINE Vec bounded(Vec log_std) {
  // In this order a NaN stays one.
  return hn::Min(splat(most_log_std), hn::Max(splat(least_log_std), log_std));
}

void squash(const Squashing& s, float* log_prob) {
  for (size_t i = 0; i < s.rows; i += lanes) {
    const Vec log_std = bounded(load(s.log_std + i));
    const Vec noise = load(s.offset + i);
    const Vec offset = hn::Exp(Tag(), log_std) * noise;
    const Vec u = load(s.mean + i) + offset;
    store(offset, s.offset + i);
    store(fast_tanh(u), s.action + i);
    // Half of log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
    const Vec half_log_slope = splat(std::numbers::ln2_v<float>) - hn::Abs(u) -
                               hn::Log(Tag(), splat(1) + exponential(splat(-2) * hn::Abs(u)));
    const Vec surprise = hn::MulAdd(noise * noise, splat(0.5F), log_std + splat(half_log_two_pi));
    store(load(log_prob + i) - hn::MulAdd(half_log_slope, splat(2), surprise), log_prob + i);
  }
}

void squash_backward(const Squashing& s, float log_prob_slope, const float* action_slope, float* at_mean,
                     float* at_log_std) {
  for (size_t i = 0; i < s.rows; i += lanes) {
    const Vec action = load(s.action + i);
    const Vec slope = hn::MulAdd(load(action_slope + i), hn::NegMulAdd(action, action, splat(1)),
                                 splat(2 * log_prob_slope) * action);
    store(slope, at_mean + i);
    const Vec log_std = load(s.log_std + i);
    store(hn::IfThenElseZero(bounded(log_std) == log_std, slope * load(s.offset + i) - splat(log_prob_slope)),
          at_log_std + i);
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(draw_normal);
HWY_EXPORT(squash);
HWY_EXPORT(squash_backward);

void draw_normal(Rng& rng, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(draw_normal)(rng, values.data(), values.size());
}

void squash(const Squashing& s, float* log_prob) {
  HWY_DYNAMIC_DISPATCH(squash)(s, log_prob);
}

void squash_backward(const Squashing& s, float log_prob_slope, const float* action_slope, float* at_mean,
                     float* at_log_std) {
  HWY_DYNAMIC_DISPATCH(squash_backward)(s, log_prob_slope, action_slope, at_mean, at_log_std);
}

}  // namespace troupe::kernels
#endif
