// Vector functions that the kernels share. Highway includes this once for each target.

#if defined(TROUPE_KERNELS_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_MATH_INL
#undef TROUPE_KERNELS_MATH_INL
#else
#define TROUPE_KERNELS_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "core/kernels/matrix.hpp"

#define UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, max_lanes>;
using Vec = hn::Vec<Tag>;
constexpr size_t lanes = hn::MaxLanes(Tag());

HWY_INLINE Vec splat(float x) {
  return hn::Set(Tag(), x);
}
HWY_INLINE Vec load(const float* from) {
  return hn::LoadU(Tag(), from);
}
HWY_INLINE void store(Vec v, float* to) {
  hn::StoreU(v, Tag(), to);
}
HWY_INLINE float total(Vec v) {
  return hn::GetLane(hn::SumOfLanes(Tag(), v));
}

/// Keeps the compiler from working out a tile's addresses before its sums, and so spilling them.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Bounds that leave a NaN in `x`, so that it is found in the loss. Only x86's own instructions do that.
constexpr bool bounds_keep_nan = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
HWY_INLINE Vec at_least(Vec low, Vec x) {
  return bounds_keep_nan ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vec at_most(Vec high, Vec x) {
  return bounds_keep_nan ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}

HWY_INLINE Vec relu(Vec x) {
  return at_least(splat(0), x);
}
HWY_INLINE Vec relu_gradient(Vec above, Vec output) {
  return hn::IfThenElseZero(output > splat(0), above);
}

/// Zero in every lane from `count` on.
HWY_INLINE Vec first(size_t count, Vec v) {
  return hn::IfThenElseZero(hn::FirstN(Tag(), HWY_MIN(count, lanes)), v);
}

/// Exactly 0 below -80, and level above 80, where the result would soon leave a float's range.
HWY_INLINE Vec exponential(Vec x) {
  return hn::IfThenZeroElse(x < splat(-80), hn::Exp(Tag(), hn::Min(splat(80), hn::Max(splat(-80), x))));
}

/// A minimax rational function on [-9, 9], beyond which tanh rounds to 1. The error is below 5e-7.
HWY_INLINE Vec fast_tanh(Vec v) {
  const Vec x = at_most(splat(9), at_least(splat(-9), v));
  const Vec s = x * x;
  Vec p = hn::MulAdd(splat(1.341982651e-8F), s, splat(2.066126577e-5F));
  p = hn::MulAdd(hn::MulAdd(hn::MulAdd(p, s, splat(3.498996266e-3F)), s, splat(0.1338398043F)), s, splat(1));
  Vec q = hn::MulAdd(splat(7.804731222e-7F), s, splat(3.291038686e-4F));
  q = hn::MulAdd(hn::MulAdd(hn::MulAdd(q, s, splat(2.589020709e-2F)), s, splat(0.4671730191F)), s, splat(1));
  return x * p / q;
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
