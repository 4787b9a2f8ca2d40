#pragma once

#include <vector>

#include "core/data/moments.hpp"
#include "core/data/observation_layout.hpp"

namespace troupe {

/// Turns stored observations into a model's inputs: choices become one-hot, pixels run from 0 to 1, and
/// continuous numbers pass through the observation filter. A set's count stays an index, as does a choice
/// among more than `Space::largest_one_hot`. Workers, learners and evaluation all encode through this.
class Encoder {
 public:
  /// Standardised inputs are clipped to this many deviations.
  static constexpr float clip = 10;

  explicit Encoder(const Space& space);

  /// The inputs for each observation.
  size_t width() const { return width_; }
  /// The first of those, which belong to none of the layout's images.
  size_t vector_width() const { return vector_width_; }
  const Space& space() const { return space_; }
  const ObservationLayout& layout() const { return layout_; }

  /// Standardises by these moments from now on. While they are empty, every continuous input is 0.
  void set_filter(const Moments& moments);

  /// Continuous number `i` of the layout's vector becomes `(x - shift[i]) * scale[i]`.
  std::span<const float> shift() const { return shift_; }
  std::span<const float> scale() const { return scale_; }
  /// It is then held within this, which without a filter is infinite.
  float limit() const { return limit_; }
  /// Of each of the vector's numbers; 0 for a continuous one.
  std::span<const size_t> choices() const { return choices_; }
  bool stays_index(size_t number) const { return stays_index_[number] != 0; }
  /// The inputs that one of those numbers makes.
  size_t inputs_of(size_t number) const {
    return stays_index(number) ? 1 : std::max<size_t>(choices_[number], 1);
  }

  /// Throws where encoding them would.
  void check(const std::byte* observations, size_t rows) const;
  /// Writes `rows * width()` inputs.
  void encode(const std::byte* observations, size_t rows, float* inputs) const {
    encode(observations, nullptr, rows, inputs, width_);
  }
  void encode(const Array& observations, std::span<const uint32_t> rows, float* inputs) const {
    encode(observations.row(0), rows.data(), rows.size(), inputs, width_);
  }
  /// The `picked` rows, or the first ones if that is null, each `stride` floats after the last.
  void encode(const std::byte* observations, const uint32_t* picked, size_t rows, float* inputs,
              size_t stride) const {
    encode(observations, picked, rows, inputs, stride, width_);
  }
  /// Only the first `width` inputs, which is all of them or the vector's.
  void encode(const std::byte* observations, const uint32_t* picked, size_t rows, float* inputs,
              size_t stride, size_t width) const;

 private:
  /// `observation(i)` is where row `i` lies.
  template <class Locate>
  void encode_each(size_t rows, const Locate& observation, float* inputs, size_t stride, size_t width) const;
  void encode_row(const std::byte* observation, float* inputs, size_t width) const;
  void check_choice(float value, size_t index) const;
  float* encode_numbers(const float* values, size_t first, size_t count, float* inputs) const;

  Space space_;
  ObservationLayout layout_;
  bool is_image_;                ///< A `Space::image` on its own.
  std::vector<size_t> choices_;  ///< Of the vector's numbers.
  std::vector<uint8_t> stays_index_;
  size_t vector_width_ = 0;
  size_t width_ = 0;
  std::vector<float> shift_;
  std::vector<float> scale_;
  float limit_ = INFINITY;
};

}  // namespace troupe
