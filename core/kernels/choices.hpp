#pragma once

// Picking one of several choices from a network's outputs, under a mask.

#include <cstdint>

#include "core/kernels/matrix.hpp"

namespace troupe {

/// One row's scores for one discrete choice.
struct Scores {
  const kernels::Matrix& outputs;  ///< [outputs, rows].
  size_t row = 0;
  size_t first = 0;
  size_t count = 0;
  const uint8_t* mask = nullptr;  ///< The row's flags, laid out like the outputs; null allows everything.

  float operator[](size_t choice) const { return outputs[first + choice][row]; }
  bool allowed(size_t choice) const { return !mask || mask[first + choice] != 0; }

  /// The first of the highest allowed scores; 0 if none is allowed.
  size_t best() const {
    size_t best = 0;
    for (size_t j = 1; j < count; ++j) {
      if (allowed(j) && (!allowed(best) || (*this)[j] > (*this)[best])) best = j;
    }
    return best;
  }
};

}  // namespace troupe
