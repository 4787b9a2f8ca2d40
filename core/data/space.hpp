#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/data/array.hpp"

namespace troupe {

/// The values of an image's pixels that a model sees as 0 and 1.
struct PixelRange {
  float low = 0;
  float high = 1;

  bool operator==(const PixelRange&) const = default;
};

/// The values that an observation or an action can take, with Gymnasium's meanings.
///
/// A *flat* value is `size()` floats in a row: a choice is its index, and the parts of a Dict or Tuple
/// follow each other in the order given. The one exception is an image on its own, which is `size()` bytes.
class Space {
 public:
  enum class Kind : uint8_t { box, image, discrete, multi_discrete, multi_binary, dict, tuple, sequence };
  static constexpr size_t usual_entities = 64, most_entities = 4096;
  struct Part;

  /// Bounds may be infinite.
  static Space box(std::vector<float> low, std::vector<float> high);
  /// A Box of bytes, channel by channel. As a part of a Dict or Tuple its pixels are floats, like the rest.
  static Space image(size_t channels, size_t height, size_t width);
  static Space discrete(size_t choices);
  static Space multi_discrete(const std::vector<size_t>& choices);
  static Space multi_binary(size_t size);
  static Space dict(std::vector<Part> parts);
  static Space tuple(const std::vector<Space>& parts);
  /// A set of up to `limit` entities, whose order means nothing. A flat value is their number, and then room
  /// for them all. What lies past the last is not seen, but must be values of `entity`, or zeros.
  static Space sequence(const Space& entity, size_t limit = usual_entities);

  /// This Box with dimensions, as in NumPy's order. Those of two to four may be seen as images.
  Space shaped(Shape shape) const;
  /// This Box with only whole numbers; or where `flags` are given, with those that they mark.
  Space of_whole_numbers(std::vector<uint8_t> flags = {}) const;
  /// This Tuple, whose parts are alike, as the frames of one observation.
  Space as_stack() const;
  /// Without what those three and `seeing` add. Its flat values are the same.
  Space plain() const;
  /// A Dict or Tuple as one Box or one MultiDiscrete, unless it mixes the two. Any other as it is.
  Space flattened() const;

  Kind kind() const { return kind_; }
  size_t size() const { return kind_ == Kind::image ? byte_count(DType::u8, image_shape_) : low_.size(); }
  DType dtype() const { return kind_ == Kind::image ? DType::u8 : DType::f32; }
  size_t bytes() const { return size() * size_of(dtype()); }

  /// This observation with the named leaves as images: see `ObservationLayout`. Without a range for each,
  /// their pixels are divided by their largest bound.
  Space seeing(std::vector<std::string> images, std::vector<PixelRange> ranges = {}) const;
  const std::vector<std::string>& images() const { return images_; }
  const std::vector<PixelRange>& pixel_ranges() const { return pixel_ranges_; }
  /// This observation with every number of more choices than this left an index, for an embedding.
  Space one_hot_up_to(size_t choices) const;
  size_t largest_one_hot() const { return largest_one_hot_; }
  /// What a trajectory's row holds of one.
  DType stored_dtype() const { return packed_bytes_ > 0 ? DType::u8 : dtype(); }
  size_t stored_size() const { return packed_bytes_ > 0 ? packed_bytes_ : size(); }
  size_t stored_bytes() const { return packed_bytes_ > 0 ? packed_bytes_ : bytes(); }

  /// Empty unless it is a Box of two dimensions or more.
  const Shape& shape() const { return shape_; }
  /// Whether it is a Box that was given as an `image`, and so has its channels first.
  bool is_declared_image() const { return declared_image_; }
  bool is_stack() const { return stack_; }
  /// Whether a continuous number takes only whole values.
  bool whole(size_t i) const { return !whole_.empty() && whole_[i] != 0; }
  bool has_whole_numbers() const { return !whole_.empty(); }

  /// Channels, height and width; empty unless it is an image. The next three are empty if it is.
  const Shape& image_shape() const { return image_shape_; }
  std::span<const float> low() const { return low_; }
  std::span<const float> high() const { return high_; }
  /// For each number, how many choices it has; 0 where it is continuous.
  std::span<const size_t> choices() const { return choices_; }
  size_t total_choices() const;
  size_t continuous_size() const;

  /// What the environment calls each number's first choice; 0 where it is continuous. A choice is stored
  /// as its index all the same.
  std::span<const float> starts() const { return starts_; }
  Space starting_at(std::vector<float> starts) const;
  /// Between the environment's numbering and the stored one, for any number of values in a row.
  void remove_starts(std::span<float> values) const { shift(values, -1); }
  void add_starts(std::span<float> values) const { shift(values, 1); }

  /// Those of a Dict, or of a Tuple, where they are named 0, 1 and so on.
  const std::vector<Part>& parts() const { return parts_; }

  /// Of a Sequence.
  const Space& entity() const { return entity_.at(0); }
  size_t limit() const { return choices_[0] - 1; }
  /// Whether it is one, or has one as a part.
  bool has_sets() const;

  /// The space of the last `count` values, oldest first. Images grow in channels.
  Space stacked(size_t count) const;

  /// This action with `scale` as the reach of every continuous number whose bounds are wider. 0 narrows none.
  Space narrowed_to(float scale) const;
  float action_scale() const { return action_scale_; }

  /// A model sees `centre(i) - reach(i)` and `centre(i) + reach(i)` as -1 and 1. They are a continuous
  /// action's bounds, unless it is narrowed to a range around 0. For choices and unbounded numbers these are
  /// 0 and 1.
  float centre(size_t i) const {
    return narrowed(i) ? std::min(std::max(low_[i] + action_scale_, 0.0F), high_[i] - action_scale_)
           : scaled(i) ? low_[i] + reach(i)
                       : 0;
  }
  float reach(size_t i) const {
    return narrowed(i) ? action_scale_ : scaled(i) ? (high_[i] - low_[i]) / 2 : 1;
  }
  /// Whether a continuous number has a range that those stand for.
  bool has_range(size_t i) const { return narrowed(i) || scaled(i); }
  /// Number `i` of an action in the environment's units, within its bounds.
  float from_model(size_t i, float value) const {
    const float scaled = std::clamp(centre(i) + reach(i) * value, low_[i], high_[i]);
    return whole(i) ? std::nearbyint(scaled) + 0.0F : scaled;
  }
  float to_model(size_t i, float value) const { return reach(i) > 0 ? (value - centre(i)) / reach(i) : 0; }

  /// Whether a mask, with a flag for each of `total_choices()`, allows some value of every number.
  bool leaves_a_choice(std::span<const uint8_t> mask) const;

  /// Why `value` lies outside the space, naming the part; or nothing if it lies inside.
  std::string objection(std::span<const float> value) const;

  /// The first number that no model could take, being infinite or none of its choices; or else the size.
  /// Continuous observations often stray past their stated bounds, which does no harm.
  size_t first_unusable(std::span<const float> value) const {
    const auto usable = [this](float x, size_t i) {
      return choices_[i] == 0 ? std::isfinite(x) : x >= 0 && x <= high_[i] && x == std::floor(x);
    };
    size_t i = 0;
    while (i < value.size() && usable(value[i], i)) ++i;
    return i;
  }
  std::string why_unusable(std::span<const float> value, size_t index) const;

  /// Such as `Box(3)` or `Dict(goal: Discrete(2))`.
  std::string describe() const;

  bool operator==(const Space& other) const;

 private:
  bool scaled(size_t i) const { return choices_[i] == 0 && std::isfinite(high_[i] - low_[i]); }
  bool narrowed(size_t i) const {
    return action_scale_ > 0 && choices_[i] == 0 && high_[i] - low_[i] > 2 * action_scale_;
  }

  void shift(std::span<float> values, float sign) const;

  Kind kind_ = Kind::box;
  std::vector<float> low_, high_, starts_;
  std::vector<size_t> choices_;
  std::vector<uint8_t> whole_;  ///< Empty if none is.
  Shape shape_, image_shape_;
  bool declared_image_ = false;
  bool stack_ = false;
  std::vector<std::string> images_;
  std::vector<PixelRange> pixel_ranges_;
  float action_scale_ = 0;
  size_t packed_bytes_ = 0;
  size_t largest_one_hot_ = SIZE_MAX;
  std::vector<Part> parts_;
  std::vector<Space> entity_;  ///< One at most.
};

/// What to say of a set past its limit.
std::string too_many_entities(double count, size_t limit);

struct Space::Part {
  std::string name;
  Space space;

  bool operator==(const Part&) const = default;
};

}  // namespace troupe
