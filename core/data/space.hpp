#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/data/array.hpp"

namespace troupe {

/// The values that an observation or an action can take, with Gymnasium's meanings.
///
/// A value is `size()` floats in a row; a choice is its index as a float. The one exception is an
/// image, which is `size()` bytes.
class Space {
 public:
  enum class Kind : uint8_t { box, discrete };

  /// Bounds may be infinite.
  static Space box(std::vector<float> low, std::vector<float> high);
  static Space discrete(size_t choices);

  Kind kind() const { return kind_; }
  size_t size() const { return low_.size(); }
  DType dtype() const { return DType::f32; }
  std::span<const float> low() const { return low_; }
  std::span<const float> high() const { return high_; }

  /// For each number, how many choices it has; 0 where it is continuous.
  std::span<const size_t> choices() const { return choices_; }
  size_t total_choices() const;

  /// Whether a mask, with a flag for each of `total_choices()`, allows some value of every number.
  bool leaves_a_choice(std::span<const uint8_t> mask) const;

  /// Why `value` lies outside the space, or nothing if it lies inside.
  std::string objection(std::span<const float> value) const;

  /// Such as `Box(3)` or `Discrete(2)`.
  std::string describe() const;

  bool operator==(const Space&) const = default;

 private:
  Kind kind_ = Kind::box;
  std::vector<float> low_, high_;
  std::vector<size_t> choices_;
};

}  // namespace troupe
