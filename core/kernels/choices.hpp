#pragma once

// Picking one of several choices from a network's outputs, under a mask.

#include <cmath>
#include <cstdint>

#include "core/kernels/matrix.hpp"
#include "core/support/rng.hpp"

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

  /// Evenly among those allowed, of which there must be one.
  size_t any(Rng& rng) const {
    size_t choice = rng.below(count);
    while (!allowed(choice)) choice = rng.below(count);
    return choice;
  }

  /// Draws by the softmax of the scores and adds the log of the draw's chance to `log_prob`.
  /// `shares` is scratch space for `count` floats.
  size_t sample(Rng& rng, float* shares, float& log_prob) const {
    // Nothing here branches on the scores, since no processor could predict it.
    float peak = -INFINITY;
    for (size_t j = 0; j < count; ++j) peak = std::max(peak, allowed(j) ? (*this)[j] : -INFINITY);
    float mass = 0;
    for (size_t j = 0; j < count; ++j) mass += shares[j] = allowed(j) ? std::exp((*this)[j] - peak) : 0;
    double left = rng.uniform() * mass;
    size_t choice = 0;
    for (size_t j = 0; j < count; ++j) choice += static_cast<size_t>((left -= shares[j]) >= 0);
    if (choice == count) choice = best();
    log_prob += (*this)[choice] - peak - std::log(mass);
    return choice;
  }
};

}  // namespace troupe
