// A convolution as matrix products that read each window where it lies, through two tables: one of where each
// window starts, and one of where each weight falls within a window. The weights' gradient is the same
// product with the tables exchanged.
//
// Between convolutions an image is kept channels last, with the channels padded to whole vectors. The first
// one reads bytes channel by channel, and the last one writes its outputs in that order too.
//
// Games' screens and grids are often mostly black. The first convolution leaves the windows that hold nothing
// but zeros out of its tables, which changes no result.

#include <cstring>

#include "core/backends/cpu/layers/dense.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::fused {
namespace {

/// Images go through in blocks of about this many floats, which stay in the cache.
constexpr size_t block_floats = 1 << 15;

/// `to[i]` becomes the bitwise or of `from[i]` and the `count - 1` bytes that follow it `step` apart.
void overlay(const std::byte* __restrict from, size_t count, size_t step, size_t size,
             std::byte* __restrict to) {
  std::copy_n(from, size, to);
  for (size_t shift = step; shift < count * step; shift += step) {
    for (size_t i = 0; i < size; ++i) to[i] |= from[shift + i];
  }
}

class Convolution final : public Layer {
 public:
  explicit Convolution(const Placement& place)
      : spec_(place.layer()),
        first_(place.index == 0),
        flattens_(place.last() || place.network.layers[place.index + 1].kind != LayerSpec::Kind::convolution),
        weights_at_(place.offset(0)),
        bias_at_(place.offset(1)),
        depth_(spec_.image[0]),
        channels_(padded(spec_.channels)),
        windows_(spec_.outputs / spec_.channels),
        by_channel_(first_ ? spec_.image[1] * spec_.image[2] : 1),
        by_x_(first_ ? 1 : padded(depth_)),
        by_y_(by_x_ * spec_.image[2]),
        image_floats_(first_ ? padded(spec_.inputs) : by_y_ * spec_.image[1]),
        block_(std::max<size_t>(block_floats / std::max(image_floats_, windows_ * channels_), 1)),
        by_term_(depth_ * spec_.kernel * spec_.kernel, spec_.channels),
        bias_(2, spec_.channels) {
    const Shape out = spec_.output_image();
    for (size_t i = 0; i < block_ * windows_; ++i) {
      const size_t corner = i % windows_ / out[2] * by_y_ + i % out[2] * by_x_;
      starts_.push_back(static_cast<uint32_t>(i / windows_ * image_floats_ + corner * spec_.stride));
    }
    // In the order in which they lie in memory.
    const size_t area = spec_.kernel * spec_.kernel;
    for (size_t i = 0; i < depth_ * area; ++i) {
      const size_t channel = first_ ? i / area : i % depth_;
      const size_t spot = first_ ? i % area : i / depth_;
      terms_.push_back(static_cast<uint32_t>(channel * by_channel_ + spot / spec_.kernel * by_y_ +
                                             spot % spec_.kernel * by_x_));
      stored_at_.push_back(channel * area + spot);
    }
    for (size_t y = 0; place.descends && !first_ && y < spec_.kernel; ++y)
      by_kernel_row_.emplace_back(spec_.channels, spec_.kernel * by_x_);
  }

  void load(const float* parameters) override {
    const size_t row_terms = spec_.kernel * depth_;
    for (size_t channel = 0; channel < spec_.channels; ++channel) {
      const float* weights = parameters + weights_at_ + channel * terms_.size();
      for (size_t i = 0; i < terms_.size(); ++i) by_term_.at(i, channel) = weights[stored_at_[i]];
      for (size_t y = 0; y < by_kernel_row_.size(); ++y) {
        for (size_t i = y * row_terms; i < (y + 1) * row_terms; ++i)
          by_kernel_row_[y].at(channel, terms_[i] - y * by_y_) = weights[stored_at_[i]];
      }
    }
    std::copy_n(parameters + bias_at_, spec_.channels, bias_[0]);
    kernels::finish(finish_of(spec_.activation), bias_[0], nullptr, channels_, bias_[1]);
  }

  size_t output_stride() const override { return flattens_ ? padded(spec_.outputs) : windows_ * channels_; }

  void forward(LayerPass& pass, Part part, Scratch& scratch) const override {
    for_each_block(part.of(pass.rows), [&](size_t first, size_t rows) {
      if (flattens_) scratch.staged.resize(rows * windows_, channels_);
      float* outputs = flattens_ ? scratch.staged[0] : pass.outputs.row(first);
      const std::span<const uint32_t> lit = lit_windows(pass, first, rows, scratch);
      by_term_.multiply({.m = lit.size(),
                         .a = images(pass, first, rows, scratch),
                         .a_rows = lit.data(),
                         .a_terms = terms_.data(),
                         .c = outputs,
                         .c_row = channels_,
                         .bias = bias_[0],
                         .finish = finish_of(spec_.activation)});
      for (size_t window = rows * windows_, left = lit.size(); window > left;) {
        const bool is_lit = left > 0 && lit[left - 1] == starts_[window - 1];
        --window;
        copy_channels(is_lit ? outputs + --left * channels_ : bias_[1], outputs + window * channels_);
      }
      for (size_t i = 0; flattens_ && i < rows; ++i) {
        kernels::transpose(scratch.staged[i * windows_], channels_, windows_, spec_.channels,
                           pass.outputs.row(first + i), windows_);
      }
    });
  }

  /// Each window's gradient is added to the image, one row of the kernel at a time. An image is a product of
  /// its own, since the order of those additions follows the product's tiles.
  void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const override {
    const auto [first, rows] = part.of(pass.rows);
    for (size_t row = first; row < first + rows; ++row) {
      const float* above = by_window(descent.above, row, 1, scratch);
      float* below = descent.below.row(row);
      std::fill_n(below, image_floats_, 0);
      for (size_t y = 0; y < spec_.kernel; ++y) {
        by_kernel_row_[y].multiply({.m = windows_,
                                    .a = above,
                                    .a_row = channels_,
                                    .a_step = 1,
                                    .c = below + y * by_y_,
                                    .c_rows = starts_.data()});
      }
      kernels::finish(descent.finish, below, pass.inputs.row(row), image_floats_, below);
    }
  }

  void to_weights(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const override {
    const Part::Range own = part.of(terms_.size());
    Matrix& sums = scratch.product;
    sums.resize(own.size, channels_);
    sums.fill(0);
    scratch.bias.resize(1, channels_);
    scratch.bias.fill(0);
    for_each_block({0, pass.rows}, [&](size_t first, size_t rows) {
      const float* above = by_window(descent.above, first, rows, scratch);
      if (part.index == 0) kernels::sum_rows(above, rows * windows_, channels_, channels_, scratch.bias[0]);
      const std::span<const uint32_t> lit = lit_windows(pass, first, rows, scratch);
      if (first_) scratch.gathered.resize(rows * windows_, channels_);
      if (lit.size() < rows * windows_) {
        for (size_t window = 0, i = 0; i < lit.size(); ++window) {
          if (lit[i] == starts_[window]) copy_channels(above + window * channels_, scratch.gathered[i++]);
        }
        above = scratch.gathered[0];
      }
      kernels::multiply({.m = own.size,
                         .n = channels_,
                         .k = lit.size(),
                         .a = images(pass, first, rows, scratch),
                         .a_rows = terms_.data() + own.first,
                         .a_terms = lit.data(),
                         .b = above,
                         .c = sums[0],
                         .add = true});
    });
    for (size_t channel = 0; channel < spec_.channels; ++channel) {
      float* gradient = descent.gradient + weights_at_ + channel * terms_.size();
      for (size_t i = 0; i < own.size; ++i) {
        float& to = gradient[stored_at_[own.first + i]];
        to = descent.add ? to + sums[i][channel] : sums[i][channel];
      }
    }
    if (part.index == 0) deliver(scratch.bias[0], spec_.channels, descent.gradient + bias_at_, descent.add);
  }

 private:
  template <class Work>
  void for_each_block(Part::Range rows, const Work& work) const {
    for (size_t done = 0; done < rows.size; done += block_)
      work(rows.first + done, std::min(block_, rows.size - done));
  }

  const std::byte* pixels(const LayerPass& pass, size_t row) const {
    const Images& images = pass.images;
    return images.pixels +
           (images.picked ? images.picked[row] : row) * (images.leaf ? images.row_bytes : spec_.inputs);
  }

  void copy_channels(const float* from, float* to) const {
    for (size_t i = 0; i < channels_; i += kernels::max_lanes)
      std::memcpy(to + i, from + i, kernels::max_lanes * sizeof(float));
  }

  /// Where those of some images' windows start that are not blank, in order.
  std::span<const uint32_t> lit_windows(const LayerPass& pass, size_t first, size_t rows,
                                        Scratch& scratch) const {
    if (!first_ || pass.images.leaf) return {starts_.data(), rows * windows_};
    const size_t area = by_channel_;
    scratch.windows.resize(starts_.size());
    scratch.overlaid.resize(2 * area);
    std::byte* plane = scratch.overlaid.data();
    std::byte* bands = plane + area;
    const size_t tops = (spec_.image[1] - spec_.kernel) / spec_.stride + 1;
    const size_t lefts = windows_ / tops;
    uint32_t* lit = scratch.windows.data();
    const uint32_t* start = starts_.data();
    for (size_t row = first; row < first + rows; ++row) {
      // Over the channels, then down the windows, then across them.
      overlay(pixels(pass, row), depth_, area, area, plane);
      for (size_t y = 0; y < tops; ++y)
        overlay(plane + y * spec_.stride * by_y_, spec_.kernel, by_y_, by_y_, bands + y * by_y_);
      overlay(bands, spec_.kernel, 1, tops * by_y_ - (spec_.kernel - 1), plane);
      for (size_t y = 0; y < tops; ++y) {
        const std::byte* any = plane + y * by_y_;
        for (size_t x = 0; x < lefts; ++x, any += spec_.stride) {
          *lit = *start++;
          lit += *any != std::byte{} ? 1 : 0;
        }
      }
    }
    return {scratch.windows.data(), lit};
  }

  const float* images(const LayerPass& pass, size_t first, size_t rows, Scratch& scratch) const {
    if (!first_) return pass.inputs.row(first);
    scratch.image.resize(rows, spec_.inputs);
    for (size_t i = 0; i < rows; ++i) {
      const std::byte* stored = pixels(pass, first + i);
      pass.images.leaf ? pass.images.leaf->read(stored, scratch.image[i])
                       : kernels::scale_pixels(stored, pass.images.scale, {scratch.image[i], spec_.inputs});
    }
    return scratch.image[0];
  }

  /// The gradient at the outputs of some images, channels last.
  const float* by_window(View above, size_t first, size_t rows, Scratch& scratch) const {
    if (!flattens_) return above.row(first);
    scratch.staged.resize(rows * windows_, channels_);
    for (size_t i = 0; i < rows; ++i)
      kernels::transpose(above.row(first + i), windows_, spec_.channels, windows_,
                         scratch.staged[i * windows_], channels_);
    return scratch.staged[0];
  }

  const LayerSpec& spec_;
  bool first_;
  bool flattens_;
  size_t weights_at_;
  size_t bias_at_;
  size_t depth_;                                    ///< The input's channels.
  size_t channels_;                                 ///< The output's, padded.
  size_t windows_;                                  ///< In one image.
  size_t by_channel_, by_x_, by_y_, image_floats_;  ///< How the input is laid out.
  size_t block_;                                    ///< In images.
  std::vector<uint32_t> starts_;                    ///< Of each window of a block.
  std::vector<uint32_t> terms_;
  std::vector<size_t> stored_at_;  ///< Each term's place among one channel's weights in the model.
  Panels by_term_;
  std::vector<Panels> by_kernel_row_;
  Matrix bias_;  ///< And then what a blank window gives.
};

}  // namespace

std::unique_ptr<Layer> make_convolution(const Placement& place) {
  return std::make_unique<Convolution>(place);
}

}  // namespace troupe::fused
