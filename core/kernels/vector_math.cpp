#include "core/kernels/vector_math.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include "core/kernels/targets.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/vector_math.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// The tag for the elements that are left over after the last whole vector.
using One = hn::CappedTag<float, 1>;

float dot(const float* a, const float* b, size_t size) {
  Vec even = splat(0);
  Vec odd = splat(0);
  size_t i = 0;
  for (; i + 2 * lanes <= size; i += 2 * lanes) {
    even = hn::MulAdd(load(a + i), load(b + i), even);
    odd = hn::MulAdd(load(a + i + lanes), load(b + i + lanes), odd);
  }
  float result = total(even + odd);
  for (; i < size; ++i) result += a[i] * b[i];
  return result;
}

float sum(const float* values, size_t size) {
  Vec sums = splat(0);
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) sums += load(values + i);
  float result = total(sums);
  for (; i < size; ++i) result += values[i];
  return result;
}

bool all_finite(const float* values, size_t size) {
  if (size < lanes) return std::all_of(values, values + size, [](float x) { return std::isfinite(x); });
  // Zero times anything that is not finite is NaN, whose bits no others hide.
  Vec zeros = load(values + size - lanes) * splat(0);
  for (size_t i = 0; i + lanes < size; i += lanes) zeros = hn::Or(zeros, load(values + i) * splat(0));
  return hn::AllFalse(Tag(), hn::IsNaN(zeros));
}

void standardise(const float* HWY_RESTRICT values, const Standardisation& by, float* HWY_RESTRICT to) {
  const Vec high = splat(by.limit), low = splat(-by.limit);
  const auto one_vector = [&](size_t i) HWY_ATTR {
    store(at_most(high, at_least(low, (load(values + i) - load(by.shift + i)) * load(by.scale + i))), to + i);
  };
  for (size_t i = 0; i + lanes < by.size; i += lanes) one_vector(i);
  one_vector(by.size - lanes);
}

void scale_pixels(const uint8_t* HWY_RESTRICT pixels, float scale, float* HWY_RESTRICT values, size_t size) {
  for (size_t i = 0; i < size; ++i) values[i] = static_cast<float>(pixels[i]) * scale;
}

void blend(float* target, float keep, const float* source, float take, size_t size) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) {
    store(hn::MulAdd(load(source + i), splat(take), load(target + i) * splat(keep)), target + i);
  }
  for (; i < size; ++i) target[i] = take * source[i] + keep * target[i];
}

template <class D>
HWY_INLINE void adam_lanes(D d, float* weights, const float* gradient, float* first_moment,
                           float* second_moment, float scale, AdamFactors f) {
  const auto g = hn::LoadU(d, gradient) * hn::Set(d, scale);
  auto m = hn::MulAdd(hn::LoadU(d, first_moment), hn::Set(d, f.beta1), g * hn::Set(d, 1 - f.beta1));
  auto v = hn::MulAdd(hn::LoadU(d, second_moment), hn::Set(d, f.beta2), g * g * hn::Set(d, 1 - f.beta2));
  // The moments of a dead unit would decay into denormals, which some processors are slow on.
  const auto negligible = hn::Set(d, 1e-30F);
  m = hn::IfThenZeroElse(hn::Abs(m) < negligible, m);
  v = hn::IfThenZeroElse(v < negligible, v);
  hn::StoreU(m, d, first_moment);
  hn::StoreU(v, d, second_moment);
  const auto spread = hn::MulAdd(hn::Sqrt(v), hn::Set(d, f.spread_correction), hn::Set(d, f.epsilon));
  hn::StoreU(hn::NegMulAdd(hn::Set(d, f.step_size), m / spread, hn::LoadU(d, weights)), d, weights);
}

void adam(float* weights, const float* gradient, float* m, float* v, size_t size, float scale,
          AdamFactors f) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) adam_lanes(Tag(), weights + i, gradient + i, m + i, v + i, scale, f);
  for (; i < size; ++i) adam_lanes(One(), weights + i, gradient + i, m + i, v + i, scale, f);
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(dot);
HWY_EXPORT(sum);
HWY_EXPORT(all_finite);
HWY_EXPORT(standardise);
HWY_EXPORT(scale_pixels);
HWY_EXPORT(blend);
HWY_EXPORT(adam);

float dot(std::span<const float> a, std::span<const float> b) {
  return HWY_DYNAMIC_DISPATCH(dot)(a.data(), b.data(), a.size());
}

float sum(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(sum)(values.data(), values.size());
}

void scale_pixels(const std::byte* pixels, float scale, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(scale_pixels)(reinterpret_cast<const uint8_t*>(pixels), scale, values.data(),
                                     values.size());
}

bool all_finite(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(all_finite)(values.data(), values.size());
}

void standardise(const float* values, const Standardisation& by, float* to) {
  HWY_DYNAMIC_DISPATCH(standardise)(values, by, to);
}

void blend(std::span<float> target, float keep, std::span<const float> source, float take) {
  HWY_DYNAMIC_DISPATCH(blend)(target.data(), keep, source.data(), take, target.size());
}

AdamFactors::AdamFactors(double learning_rate, double epsilon, long long step, double beta1, double beta2)
    : beta1(static_cast<float>(beta1)),
      beta2(static_cast<float>(beta2)),
      step_size(static_cast<float>(learning_rate / (1 - std::pow(double{this->beta1}, step)))),
      spread_correction(static_cast<float>(1 / std::sqrt(1 - std::pow(double{this->beta2}, step)))),
      epsilon(static_cast<float>(epsilon)) {}

void adam(std::span<float> weights, const float* gradient, float* first_moment, float* second_moment,
          float gradient_scale, const AdamFactors& factors) {
  HWY_DYNAMIC_DISPATCH(adam)(weights.data(), gradient, first_moment, second_moment, weights.size(),
                             gradient_scale, factors);
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets())
    names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_instruction_set(const std::string& name) {
  hwy::SetSupportedTargetsForTest(0);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
}

void use_requested_instruction_set() {
  const char* name = std::getenv("TROUPE_INSTRUCTIONS");
  if (!name || !*name) return;
  const std::vector<std::string> known = instruction_sets();
  if (std::ranges::find(known, name) == known.end())
    fail<UsageError>("TROUPE_INSTRUCTIONS is {}, and this processor has {}", in_quotes(name),
                     fmt::join(known, ", "));
  use_instruction_set(name);
}

}  // namespace troupe::kernels
#endif
