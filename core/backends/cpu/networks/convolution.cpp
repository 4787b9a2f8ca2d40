#include "core/backends/cpu/networks/convolution.hpp"

#include <cstring>

#include "core/graph/shapes.hpp"

namespace troupe::fused {
namespace {

using kernels::max_lanes;

/// Images go through in blocks of about this many floats, which stay in the cache.
constexpr size_t block_floats = 1 << 16;

/// `to[i]` becomes the bitwise or of `from[i]` and the `count - 1` bytes that follow it `step` apart.
void overlay(const std::byte* __restrict from, size_t count, size_t step, size_t size,
             std::byte* __restrict to) {
  std::copy_n(from, size, to);
  for (size_t shift = step; shift < count * step; shift += step) {
    for (size_t i = 0; i < size; ++i) to[i] |= from[shift + i];
  }
}

void copy_vectors(const float* from, size_t floats, float* to) {
  for (size_t i = 0; i < floats; i += max_lanes) std::memcpy(to + i, from + i, max_lanes * sizeof(float));
}

}  // namespace

Windows::Windows(const Place& source, size_t by_row, bool is_pixels, const Window& window)
    : source_(source),
      window_(window),
      is_pixels_(is_pixels),
      is_planar_(is_pixels || by_row != source.floats() ||
                 !source.has_strides_of(Place::tidy(0, source.shape))),
      is_padded_(window.before.height + window.before.width + window.after.height + window.after.width > 0),
      height_(source.shape.end()[-3]),
      width_(source.shape.end()[-2]),
      depth_(source.width()),
      images_in_row_(source.lines() / (height_ * width_)) {
  const size_t height = window.before.height + height_ + window.after.height;
  const size_t width = window.before.width + width_ + window.after.width;
  tops_ = (height - window.kernel.height) / window.stride.height + 1;
  lefts_ = (width - window.kernel.width) / window.stride.width + 1;
  by_channel_ = is_planar_ ? height * width : 1;
  by_x_ = is_planar_ ? 1 : padded(depth_);
  by_y_ = by_x_ * width;
  image_floats_ = !is_planar_               ? by_y_ * height
                  : is_pixels || is_padded_ ? padded(depth_ * by_channel_)
                                            : by_row;
  const size_t windows = tops_ * lefts_;
  // Large weights are read once for a block, which therefore needs many windows.
  block_ =
      std::max({block_floats / image_floats_, std::min(256 / windows, INT32_MAX / image_floats_), size_t{1}});
  for (size_t i = 0; i < block_ * windows; ++i) {
    starts_.push_back(static_cast<uint32_t>(i / windows * image_floats_ +
                                            i % lefts_ * by_x_ * window.stride.width +
                                            i % windows / lefts_ * by_y_ * window.stride.height));
  }
  const size_t area = window.kernel.height * window.kernel.width;
  for (size_t i = 0; i < depth_ * area; ++i) {
    const size_t channel = is_planar_ ? i / area : i % depth_, spot = is_planar_ ? i % area : i / depth_;
    terms_.push_back(static_cast<uint32_t>(channel * by_channel_ + spot / window.kernel.width * by_y_ +
                                           spot % window.kernel.width * by_x_));
  }
}

Shape Windows::term_strides() const {
  const auto [height, width] = window_.kernel;
  return is_planar_ ? Shape{height * width, width, 1} : Shape{1, width * depth_, depth_};
}

template <class Work>
void Windows::for_each_block(const Frame& frame, const Work& work) const {
  const size_t all = frame.rows * images_in_row_;
  for (size_t first = 0; first < all; first += block_) work(first, std::min(block_, all - first));
}

void Windows::forward(const Frame& frame, const Panels& weights, const float* bias, kernels::Finish finish,
                      float* outputs) const {
  const size_t channels = weights.columns(), windows = tops_ * lefts_;
  Matrix& blank = frame.scratch().bias;
  blank.resize(1, channels);
  if (is_pixels_) kernels::finish(finish, bias, nullptr, channels, blank[0]);
  for_each_block(frame, [&](size_t first, size_t count) {
    float* own = outputs + first * windows * channels;
    const std::span<const uint32_t> lit = lit_windows(frame, first, count);
    weights.multiply({.m = lit.size(),
                      .a = images(frame, first, count),
                      .a_rows = lit.data(),
                      .a_terms = terms_.data(),
                      .c = own,
                      .c_row = channels,
                      .bias = bias,
                      .finish = finish});
    for (size_t window = count * windows, left = lit.size(); window > left;) {
      const bool is_lit = left > 0 && lit[left - 1] == starts_[window - 1];
      --window;
      copy_vectors(is_lit ? own + --left * channels : blank[0], channels, own + window * channels);
    }
  });
}

void Windows::to_weights(const Frame& frame, const float* above, size_t channels, float* sums) const {
  const Part::Range own = frame.part.of(terms());
  const size_t windows = tops_ * lefts_;
  if (!frame.goes_on) std::fill_n(sums + own.first * channels, own.size * channels, 0);
  for_each_block(frame, [&](size_t first, size_t count) {
    const float* gradient = above + first * windows * channels;
    const std::span<const uint32_t> lit = lit_windows(frame, first, count);
    Matrix& gathered = frame.scratch().gathered;
    if (is_pixels_) gathered.resize(count * windows, channels);
    if (lit.size() < count * windows) {
      for (size_t window = 0, i = 0; i < lit.size(); ++window) {
        if (lit[i] == starts_[window]) copy_vectors(gradient + window * channels, channels, gathered[i++]);
      }
      gradient = gathered[0];
    }
    kernels::multiply({.m = own.size,
                       .n = channels,
                       .k = lit.size(),
                       .a = images(frame, first, count),
                       .a_rows = terms_.data() + own.first,
                       .a_terms = lit.data(),
                       .b = gradient,
                       .c = sums + own.first * channels,
                       .add = true});
  });
}

/// As floats, with their padding.
const float* Windows::images(const Frame& frame, size_t first, size_t count) const {
  if (!is_pixels_ && !is_padded_) return frame.data(source_) + first * image_floats_;
  Scratch& scratch = frame.scratch();
  const size_t size = depth_ * height_ * width_, line = width_ * by_x_;
  scratch.image.resize(1, count * image_floats_ + max_lanes);
  if (is_pixels_ && is_padded_) scratch.staged.resize(1, size);
  for (size_t i = 0; i < count; ++i) {
    float* to = scratch.image[0] + i * image_floats_;
    if (is_pixels_) frame.read_pixels(first + i, {is_padded_ ? scratch.staged[0] : to, size});
    if (!is_padded_) continue;
    const float* from = is_pixels_   ? scratch.staged[0]
                        : is_planar_ ? frame.view(source_).row(first + i)
                                     : frame.data(source_) + (first + i) * height_ * line;
    float* done = to;
    for (size_t plane = 0; plane < (is_planar_ ? depth_ : 1); ++plane) {
      float* start = to + plane * by_channel_ + window_.before.height * by_y_ + window_.before.width * by_x_;
      for (size_t y = 0; y < height_; ++y, start += by_y_, from += line) {
        std::fill(done, start, 0);
        done = std::copy_n(from, line, start);
      }
    }
    std::fill(done, to + image_floats_, 0);
  }
  return scratch.image[0];
}

/// Where those of some images' windows start that are not blank, in order.
std::span<const uint32_t> Windows::lit_windows(const Frame& frame, size_t first, size_t count) const {
  if (!is_pixels_ || is_padded_ || frame.pass.images.leaf) return {starts_.data(), count * tops_ * lefts_};
  Scratch& scratch = frame.scratch();
  const size_t area = by_channel_;
  const auto [kernel, stride, before, after] = window_;
  scratch.windows.resize(starts_.size());
  scratch.overlaid.resize(2 * area);
  std::byte* plane = scratch.overlaid.data();
  std::byte* bands = plane + area;
  uint32_t* lit = scratch.windows.data();
  const uint32_t* start = starts_.data();
  for (size_t row = first; row < first + count; ++row) {
    // Over the channels, then down the windows, then across them.
    overlay(frame.pixels(row), depth_, area, area, plane);
    for (size_t y = 0; y < tops_; ++y)
      overlay(plane + y * stride.height * by_y_, kernel.height, by_y_, by_y_, bands + y * by_y_);
    overlay(bands, kernel.width, 1, tops_ * by_y_ - (kernel.width - 1), plane);
    for (size_t y = 0; y < tops_; ++y) {
      const std::byte* any = plane + y * by_y_;
      for (size_t x = 0; x < lefts_; ++x, any += stride.width) {
        *lit = *start++;
        lit += *any != std::byte{} ? 1 : 0;
      }
    }
  }
  return {scratch.windows.data(), lit};
}

Kernel::Kernel(Shape shape, const Order& order) : shape_(std::move(shape)), order_(order) {
  for (size_t i = 0; i < order.panels; ++i) panels_.emplace_back(order.terms, order.width);
}

size_t Kernel::load_work() const {
  return graph::size_of(shape_) * 6 * work_of_moving;
}

void Kernel::load(const float* weights, Part part) {
  const auto [panels, terms, width, by_panel, rows, columns] = order_;
  const Part::Range own = part.of(shape_[0], max_lanes);
  weights += own.first * shape_[1] * shape_[2] * shape_[3];
  for (size_t o = own.first; o < own.first + own.size; ++o) {
    for (size_t d = 0; d < shape_[1]; ++d) {
      for (size_t y = 0; y < shape_[2]; ++y) {
        Panels& panel = panels_[y * by_panel];
        size_t row = rows[0] + o * rows[1] + d * rows[2] + y * rows[3];
        size_t column = columns[0] + o * columns[1] + d * columns[2] + y * columns[3];
        for (size_t x = 0; x < shape_[3]; ++x, row += rows[4], column += columns[4])
          panel.at(row, column) = *weights++;
      }
    }
  }
}

}  // namespace troupe::fused
