#pragma once

#include <optional>

#include "core/backends/cpu/networks/view.hpp"

namespace troupe::fused {

/// Where a value's numbers lie: in a plan's storage, at `offset` and `strides` within each row of that. So to
/// slice, transpose or broadcast a value moves nothing.
///
/// A value is *tidy* if it fills its storage in order, with each line of its last axis padded to whole
/// vectors of finite numbers. Most steps take only that, and every step writes it.
struct Place {
  size_t storage = 0;
  size_t offset = 0;
  Shape shape = {};
  Shape strides = {};
  bool is_cut = false;  ///< Whether other numbers lie where the padding would.

  static Place tidy(size_t storage, const Shape& shape);
  /// With no padding between its lines.
  static Place packed(size_t storage, size_t offset, const Shape& shape);

  size_t lines() const;
  size_t width() const { return shape.back(); }
  /// What it would take if it were tidy.
  size_t floats() const { return lines() * padded(width()); }
  /// Axes of size 1 aside.
  bool has_strides_of(const Place& other) const;

  Place sliced(size_t axis, size_t first, size_t size) const;
  Place transposed(const Shape& order) const;
  Place broadcast(const Shape& to) const;
  /// Nothing if the numbers would have to move.
  std::optional<Place> reshaped(const Shape& to) const;
  /// For each index of all but its last `inner` axes in turn, how far that is from its offset.
  std::vector<uint32_t> starts(size_t inner) const;
};

/// Copies between two places of one shape.
class Move {
 public:
  Move(const Place& from, const Place& to);

  /// The views are at the places' offsets.
  void run(View from, View to, size_t rows, bool add = false) const;

 private:
  struct Axis {
    size_t size = 1, from = 0, to = 0;
  };

  void run_from(size_t depth, const float* from, float* to, bool add) const;

  std::vector<Axis> outer_;
  Axis inner_;   ///< That which lies together where it goes.
  Axis source_;  ///< That which does where it comes from, if it is another.
};

}  // namespace troupe::fused
