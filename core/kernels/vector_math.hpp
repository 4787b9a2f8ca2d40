#pragma once

// One-pass kernels over flat buffers of any length and alignment.

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

namespace troupe::kernels {

float dot(std::span<const float> a, std::span<const float> b);
float sum(std::span<const float> values);
bool all_finite(std::span<const float> values);

/// `target = keep * target + take * source`.
void blend(std::span<float> target, float keep, std::span<const float> source, float take);

inline void to_unit_length(std::span<float> values) {
  blend(values, 1 / std::max(std::sqrt(dot(values, values)), 1e-12F), values, 0);
}

/// `(value - shift) * scale`, held within the limit, for `max_lanes` numbers or more. A NaN stays.
struct Standardisation {
  const float* shift;
  const float* scale;
  float limit;
  size_t size;
};
void standardise(const float* values, const Standardisation& by, float* to);

/// Bytes as floats, times `scale`.
void scale_pixels(const std::byte* pixels, float scale, std::span<float> values);

/// One step of Adam (Kingma and Ba 2015), with its bias corrections worked into the factors.
struct AdamFactors {
  /// `step` counts from 1.
  AdamFactors(double learning_rate, double epsilon, long long step, double beta1 = 0.9, double beta2 = 0.999);

  float beta1;
  float beta2;
  float step_size;
  float spread_correction;  ///< Multiplies the root of the second moment.
  float epsilon;
};

/// Each gradient is multiplied by `gradient_scale` first.
void adam(std::span<float> weights, const float* gradient, float* first_moment, float* second_moment,
          float gradient_scale, const AdamFactors& factors);

/// The instruction sets that this processor can run the kernels on, best first.
std::vector<std::string> instruction_sets();
/// Makes every kernel use one of those, or the best again if `name` is empty. Not for use while
/// kernels are running.
void use_instruction_set(const std::string& name);
/// The one that the environment variable TROUPE_INSTRUCTIONS names, if any. Throws if it is not among them.
void use_requested_instruction_set();

}  // namespace troupe::kernels
