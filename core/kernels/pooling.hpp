#pragma once

// Pooling over images whose channels are last, and padded to whole vectors.

#include <cstddef>

namespace troupe::kernels {

struct Pooling {
  /// Down an image, or across it.
  struct Axis {
    size_t inputs, outputs, kernel, stride, before;
  };

  Axis down, across;
  size_t channels = 0;  ///< With their padding.
};

/// With `chosen`, which is laid out like the outputs, it takes the highest and notes there which pixel that
/// was. Without, it takes the mean.
void pool(const Pooling& pooling, size_t images, const float* inputs, float* outputs, float* chosen);
void pool_backward(const Pooling& pooling, size_t images, const float* above, const float* chosen,
                   float* below);

}  // namespace troupe::kernels
