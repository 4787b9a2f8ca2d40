#pragma once

// Convolutions of 3 x 3 with a stride of 1, by Winograd's minimal filtering F(4 x 4, 3 x 3). A tile of 4 x 4
// outputs takes 36 products for each pair of channels, in place of 144. Its inputs and the weights become
// values at 36 *points*, and each point is a matrix product over the channels. As in `multiply`, an image's
// result does not depend on the batch that it is in.

#include "core/kernels/linear.hpp"

namespace troupe::kernels {

/// Images have their channels last, padded to whole vectors.
struct Winograd {
  static constexpr size_t taps = 9, points = 36, tile = 4;

  struct Axis {
    size_t inputs = 0, outputs = 0;
    ptrdiff_t before = 0;  ///< Padding.

    size_t tiles() const { return (outputs + tile - 1) / tile; }
  };

  Axis down, across;
  size_t depth = 0, channels = 0;  ///< Of the inputs, and of the outputs.

  size_t tiles() const { return down.tiles() * across.tiles(); }
  /// Weights, and their gradients, are [taps or points, depth, padded channels].
  size_t floats_by_point() const { return depth * padded(channels); }
};

/// These two take `count` floats, a multiple of `max_lanes`, of each tap and point. Those lie `stride` apart.
void weights_at_points(const float* taps, size_t count, size_t stride, float* points);
void gradient_at_taps(const float* points, size_t count, size_t stride, float* taps);

/// `bias` may be null. `gate` is as in `Product`.
void convolve(const Winograd& shape, size_t images, const float* inputs, const float* weights,
              const float* bias, Finish finish, const float* gate, float* outputs, Matrix& scratch);

/// Adds to the gradient of the weights at the points, tile after tile.
void convolve_to_weights(const Winograd& shape, size_t images, const float* inputs, const float* above,
                         float* sums, Matrix& scratch);

}  // namespace troupe::kernels
