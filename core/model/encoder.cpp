#include "core/model/encoder.hpp"

#include <cmath>
#include <utility>

#include "core/kernels/matrix.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/support/error.hpp"

namespace troupe {

Encoder::Encoder(const Space& space)
    : space_(space), layout_(space), is_image_(space.kind() == Space::Kind::image) {
  for (const ObservationLayout::Run& run : layout_.vector())
    std::ranges::copy(space.choices().subspan(run.first, run.count), std::back_inserter(choices_));
  shift_.assign(choices_.size(), 0);
  scale_.assign(choices_.size(), 1);
  stays_index_.reserve(choices_.size());
  for (const size_t choices : choices_) stays_index_.push_back(choices > space.largest_one_hot() ? 1 : 0);
  for (const SetLeaf& set : layout_.sets()) stays_index_[set.first] = 1;
  for (size_t i = 0; i < choices_.size(); ++i) vector_width_ += inputs_of(i);
  width_ = is_image_ ? space.size() : vector_width_;
  for (const ImageLeaf& image : layout_.images()) width_ += image.size();
}

void Encoder::set_filter(const Moments& moments) {
  if (moments.size() != shift_.size()) {
    fail("the observation normaliser has {} numbers and the observation has {}", moments.size(),
         shift_.size());
  }
  for (size_t i = 0; i < shift_.size(); ++i) {
    shift_[i] = static_cast<float>(moments.mean(i));
    scale_[i] = moments.scale(i);
  }
  limit_ = clip;
}

inline void Encoder::check_choice(float value, size_t index) const {
  if (!(value >= 0 && value < static_cast<float>(choices_[index])))
    fail("an observation has {} at index {}, which is not one of its {} choices", value, index,
         choices_[index]);
}

void Encoder::check(const std::byte* observations, size_t rows) const {
  size_t index = 0;
  for (const ObservationLayout::Run& run : layout_.vector()) {
    for (size_t i = 0; i < run.count; ++i, ++index) {
      for (size_t row = 0; choices_[index] > 0 && row < rows; ++row)
        check_choice(reinterpret_cast<const float*>(observations + row * layout_.bytes() + run.offset)[i],
                     index);
    }
  }
}

inline float* Encoder::encode_numbers(const float* values, size_t first, size_t count, float* inputs) const {
  for (size_t i = first; i < first + count; ++i) {
    const float value = *values++;
    if (choices_[i] == 0) {
      *inputs++ = std::min(std::max((value - shift_[i]) * scale_[i], -limit_), limit_);
      continue;
    }
    check_choice(value, i);
    if (stays_index(i)) {
      *inputs++ = value;
      continue;
    }
    std::fill_n(inputs, choices_[i], 0.0F);
    inputs[static_cast<size_t>(value)] = 1;
    inputs += choices_[i];
  }
  return inputs;
}

inline void Encoder::encode_row(const std::byte* observation, float* inputs, size_t width) const {
  if (is_image_) {
    for (size_t i = 0; i < width; ++i) inputs[i] = static_cast<float>(observation[i]) * layout_.pixel_scale();
    return;
  }
  size_t first = 0;
  for (const ObservationLayout::Run& run : layout_.vector()) {
    inputs =
        encode_numbers(reinterpret_cast<const float*>(observation + run.offset), first, run.count, inputs);
    first += run.count;
  }
  if (width == vector_width_) return;
  for (const ImageLeaf& image : layout_.images())
    image.read(observation, std::exchange(inputs, inputs + image.size()));
}

template <class Locate>
void Encoder::encode_each(size_t rows, const Locate& observation, float* __restrict inputs, size_t stride,
                          size_t width) const {
  if (width_ != vector_width_ || std::ranges::max(choices_) > 0) {
    for (size_t row = 0; row < rows; ++row) encode_row(observation(row), inputs + row * stride, width);
    return;
  }
  const float limit = limit_;
  if (width >= kernels::max_lanes) {
    const kernels::Standardisation by{shift_.data(), scale_.data(), limit, width};
    // A minibatch's rows lie anywhere in memory.
    constexpr size_t ahead = 4, line = 64, most_bytes = 16 * line;
    for (size_t row = 0; row < rows; ++row) {
      for (size_t at = 0; row + ahead < rows && at < std::min(width * sizeof(float) + line, most_bytes);
           at += line)
        __builtin_prefetch(observation(row + ahead) + std::min(at, width * sizeof(float) - 1));
      kernels::standardise(reinterpret_cast<const float*>(observation(row)), by, inputs + row * stride);
    }
    return;
  }
  // Most observations are a few continuous numbers, so each loop runs along the batch.
  constexpr size_t block = 64;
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
                     size_t stride, size_t width) const {
  const size_t bytes = layout_.bytes();
  if (!picked)
    return encode_each(rows, [=](size_t row) { return observations + row * bytes; }, inputs, stride, width);
  encode_each(rows, [=](size_t row) { return observations + picked[row] * bytes; }, inputs, stride, width);
}

}  // namespace troupe
