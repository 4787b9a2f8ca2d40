#pragma once

#include <vector>

#include <troupe/graph.hpp>

namespace troupe {

/// Convolutions, by the layer.
struct Convolutions {
  Shape channels, kernels, strides;

  /// The network of Mnih et al. (2015) wherever it fits, and otherwise a smaller one.
  static Convolutions for_image(size_t shorter_side) {
    if (shorter_side >= 36) return {{32, 64, 64}, {8, 4, 3}, {4, 2, 1}};
    return shorter_side >= 7 ? Convolutions{{16, 32}, {3, 3}, {2, 1}} : Convolutions{{16}, {1}, {1}};
  }
};

}  // namespace troupe
