#include "core/model/encoder.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace troupe {

Encoder::Encoder(const Space& space)
    : row_bytes_(space.bytes()),
      choices_(space.choices().begin(), space.choices().end()),
      width_(choices_.empty() ? space.size() : 0),
      shift_(choices_.size(), 0),
      scale_(choices_.size(), 1),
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

inline void Encoder::encode_row(const std::byte* observation, float* inputs) const {
  if (choices_.empty()) {
    for (size_t i = 0; i < width_; ++i) inputs[i] = static_cast<float>(observation[i]) * (1.0F / 255);
    return;
  }
  const auto* value = reinterpret_cast<const float*>(observation);
  for (size_t i = 0; i < choices_.size(); ++i) {
    if (choices_[i] == 0) {
      *inputs++ = std::min(std::max((value[i] - shift_[i]) * scale_[i], -limit_), limit_);
      continue;
    }
    if (!(value[i] >= 0 && value[i] < static_cast<float>(choices_[i]))) {
      fail("an observation has {} at index {}, which is not one of its {} choices", value[i], i, choices_[i]);
    }
    std::fill_n(inputs, choices_[i], 0.0F);
    inputs[static_cast<size_t>(value[i])] = 1;
    inputs += choices_[i];
  }
}

template <class Locate>
void Encoder::encode_each(size_t rows, const Locate& observation, float* __restrict inputs,
                          size_t stride) const {
  const size_t width = width_;
  if (choices_.empty() || width > 32 || std::ranges::max(choices_) > 0) {
    for (size_t row = 0; row < rows; ++row) encode_row(observation(row), inputs + row * stride);
    return;
  }
  // Most observations are a few continuous numbers, so each loop runs along the batch.
  constexpr size_t block = 64;
  const float limit = limit_;
  for (size_t first = 0; first < rows; first += block) {
    for (size_t i = 0; i < width; ++i) {
      const float shift = shift_[i];
      const float scale = scale_[i];
      for (size_t row = first; row < std::min(first + block, rows); ++row) {
        const float value = reinterpret_cast<const float*>(observation(row))[i];
        inputs[row * stride + i] = std::min(std::max((value - shift) * scale, -limit), limit);
      }
    }
  }
}

void Encoder::encode(const std::byte* observations, const uint32_t* picked, size_t rows, float* inputs,
                     size_t stride) const {
  const size_t bytes = row_bytes_;
  if (!picked)
    return encode_each(rows, [=](size_t row) { return observations + row * bytes; }, inputs, stride);
  encode_each(rows, [=](size_t row) { return observations + picked[row] * bytes; }, inputs, stride);
}

}  // namespace troupe
