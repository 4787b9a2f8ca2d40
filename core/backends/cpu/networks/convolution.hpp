#pragma once

// A convolution as matrix products that read each window where it lies, through two tables: one of where each
// window starts, and one of where each weight falls within a window. The weights' gradient is the same
// product with the tables exchanged.
//
// Games' screens and grids are often mostly black. A convolution on stored pixels leaves the windows that
// hold nothing but zeros out of its tables, which changes no result.

#include "core/backends/cpu/networks/dense.hpp"

namespace troupe::fused {

/// How a kernel moves over the images of a place, which is tidy or else planar: one image for a row, channel
/// by channel.
class Windows {
 public:
  /// `by_row` is the floats between that place's rows.
  Windows(const Place& source, size_t by_row, bool is_pixels, const Window& window);

  size_t terms() const { return terms_.size(); }
  /// The place of each term's weight among [depth, height, width], as strides among the terms.
  Shape term_strides() const;

  /// `outputs` is tidy, with as many channels as `weights` has columns.
  void forward(const Frame& frame, const Panels& weights, const float* bias, kernels::Finish finish,
               float* outputs) const;
  /// Adds this frame's part of the terms to `sums`, which is [terms, channels].
  void to_weights(const Frame& frame, const float* above, size_t channels, float* sums) const;

 private:
  template <class Work>
  void for_each_block(const Frame& frame, const Work& work) const;
  const float* images(const Frame& frame, size_t first, size_t count) const;
  std::span<const uint32_t> lit_windows(const Frame& frame, size_t first, size_t count) const;

  Place source_;
  Window window_;
  bool is_pixels_, is_planar_, is_padded_;
  size_t height_, width_, depth_;
  size_t images_in_row_;
  size_t tops_, lefts_;
  size_t by_channel_, by_x_, by_y_, image_floats_;  ///< How an image is laid out, with its padding.
  size_t block_;                                    ///< In images.
  std::vector<uint32_t> starts_;                    ///< Of each window of a block.
  std::vector<uint32_t> terms_;                     ///< In the order in which they lie in memory.
};

/// Weights [channels, depth, height, width] as panels.
class Kernel final : public Packed {
 public:
  static constexpr size_t kind = 1;

  /// Weight `[o, d, y, x]` goes to panel `y * by_panel`. Its row and column are given by `rows` and
  /// `columns`, as strides after a start.
  struct Order {
    size_t panels = 1, terms = 0, width = 0;
    size_t by_panel = 0;
    std::array<size_t, 5> rows{}, columns{};
  };

  Kernel(Shape shape, const Order& order);

  void load(const float* weights, Part part) override;
  size_t parts() const override { return padded(shape_[0]) / kernels::max_lanes; }
  size_t load_work() const override;
  const Panels& operator[](size_t panel) const { return panels_[panel]; }

 private:
  Shape shape_;
  Order order_;
  std::vector<Panels> panels_;
};

}  // namespace troupe::fused
