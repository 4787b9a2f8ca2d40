// What each kind of `Arithmetic` does to one vector. Highway includes this once for each target.

#if defined(TROUPE_KERNELS_ARITHMETIC_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_ARITHMETIC_INL
#undef TROUPE_KERNELS_ARITHMETIC_INL
#else
#define TROUPE_KERNELS_ARITHMETIC_INL
#endif

#include <cmath>
#include <numbers>
#include <type_traits>

#include "core/kernels/elementwise.hpp"
#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// Highway's own is defined only for numbers that are positive and finite.
HWY_INLINE Vec logarithm(Vec x) {
  const Vec zero = splat(0);
  const Vec odd = hn::IfThenElse(x == zero, splat(-INFINITY), hn::IfThenElse(x < zero, splat(NAN), x));
  return hn::IfThenElse(hn::And(x > zero, x < splat(INFINITY)), hn::Log(Tag(), x), odd);
}

/// A NaN must reach the learner's check.
HWY_INLINE Vec keeping_nan(Vec x, Vec result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

/// For `x` up to 0, to about a unit in the last place. It is exactly 0 below -80.
HWY_INLINE Vec decay(Vec x) {
  const hn::RebindToSigned<Tag> integers;
  // Adding this leaves the nearest whole number in the lowest bits.
  const Vec rounder = splat(0x1.8p23F);
  const Vec shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vec n = shifted - rounder;
  const Vec r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  Vec series = splat(1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, r, splat(term));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(integers, shifted) + hn::Set(integers, 127));
  return hn::IfThenZeroElse(x < splat(-80), series * hn::BitCast(Tag(), exponent));
}

HWY_INLINE Vec logistic(Vec x) {
  const Vec small = decay(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), small, splat(1)) / (splat(1) + small);
}

/// The standard normal distribution, from `bell`, which is `exp(-x * x / 2)`. The error is below 2e-7
/// (Abramowitz and Stegun 1964, 26.2.17).
HWY_INLINE Vec normal_below(Vec x, Vec bell) {
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  Vec series = splat(1.330274429F * peak);
  for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
    series = hn::MulAdd(series, t, splat(term * peak));
  const Vec tail = series * t * bell;
  return hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

template <Arithmetic What>
HWY_INLINE Vec compute(Vec a, Vec b, Vec c) {
  using enum Arithmetic;
  const Vec one = splat(1);
  if constexpr (What == exp) return keeping_nan(a, exponential(a));
  if constexpr (What == log) return logarithm(a);
  if constexpr (What == sqrt) return hn::Sqrt(a);
  if constexpr (What == sin) return hn::Sin(Tag(), a);
  if constexpr (What == floor) return hn::Floor(a);
  if constexpr (What == tanh) return fast_tanh(a);
  if constexpr (What == relu) return HWY_NAMESPACE::relu(a);
  if constexpr (What == elu) return hn::IfThenElse(a < splat(0), decay(hn::Neg(hn::Abs(a))) - one, a);
  if constexpr (What == gelu) return a * normal_below(a, decay(a * a * splat(-0.5F)));
  if constexpr (What == silu) return a * logistic(a);
  if constexpr (What == sigmoid) return logistic(a);
  if constexpr (What == add || What == sum) return a + b;
  if constexpr (What == subtract) return a - b;
  if constexpr (What == multiply) return a * b;
  if constexpr (What == divide) return a / b;
  if constexpr (What == less) return hn::IfThenElseZero(a < b, one);
  if constexpr (What == equal) return hn::IfThenElseZero(a == b, one);
  if constexpr (What == tanh_gradient) return a * hn::NegMulAdd(b, b, one);
  if constexpr (What == relu_gradient) return HWY_NAMESPACE::relu_gradient(a, b);
  if constexpr (What == elu_gradient) return hn::IfThenElse(b < splat(0), hn::MulAdd(a, b, a), a);
  if constexpr (What == sigmoid_gradient) return a * hn::NegMulAdd(b, b, b);
  if constexpr (What == gelu_gradient) {
    const Vec bell = decay(b * b * splat(-0.5F));
    const Vec peak = splat(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
    return a * hn::MulAdd(b * peak, bell, normal_below(b, bell));
  }
  if constexpr (What == silu_gradient) {
    const Vec open = logistic(b);
    return a * open * hn::MulAdd(b, one - open, one);
  }
  if constexpr (What == where) return hn::IfThenElse(a == splat(0), c, b);
  if constexpr (What == highest) return keeping_nan(a, at_least(a, b));
  return a;
}

/// Calls `work` with `what`, which goes element by element, as a compile-time constant.
template <size_t Candidate = 0, class Work>
HWY_INLINE void with_constant(Arithmetic what, const Work& work) {
  constexpr auto candidate = static_cast<Arithmetic>(Candidate);
  if (what == candidate) return work(std::integral_constant<Arithmetic, candidate>());
  if constexpr (candidate < Arithmetic::where) with_constant<Candidate + 1>(what, work);
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
