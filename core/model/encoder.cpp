#include "core/model/encoder.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace troupe {

Encoder::Encoder(const Space& space)
    : choices_(space.choices().begin(), space.choices().end()),
      shift_(space.size(), 0),
      scale_(space.size(), 1),
      limit_(INFINITY) {
  for (const size_t choices : choices_) width_ += std::max<size_t>(choices, 1);
}

void Encoder::set_filter(const Moments& moments) {
  if (moments.count() == 0) return;
  if (moments.size() != shift_.size()) {
    fail("the observation filter has {} numbers and the observation has {}", moments.size(), shift_.size());
  }
  for (size_t i = 0; i < shift_.size(); ++i) {
    shift_[i] = static_cast<float>(moments.mean(i));
    scale_[i] = static_cast<float>(1 / std::sqrt(moments.variance(i) + 1e-8));
  }
  limit_ = clip;
}

void Encoder::encode(const std::byte* observations, size_t rows, float* inputs) const {
  const auto* value = reinterpret_cast<const float*>(observations);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < choices_.size(); ++i, ++value) {
      if (choices_[i] == 0) {
        *inputs++ = std::min(std::max((*value - shift_[i]) * scale_[i], -limit_), limit_);
        continue;
      }
      if (!(*value >= 0 && *value < static_cast<float>(choices_[i]))) {
        fail("an observation has {} at index {}, which is not one of its {} choices", *value, i, choices_[i]);
      }
      std::fill_n(inputs, choices_[i], 0.0F);
      inputs[static_cast<size_t>(*value)] = 1;
      inputs += choices_[i];
    }
  }
}

}  // namespace troupe
