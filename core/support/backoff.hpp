#pragma once

#include <algorithm>

#include "core/support/stopwatch.hpp"

namespace troupe {

/// How long to wait before each new try at something that keeps failing: nothing at first, and then
/// twice as long each time. A minute without a failure starts it afresh.
class Backoff {
 public:
  /// The first wait is a hundredth of the longest.
  explicit Backoff(double most_seconds) : most_(most_seconds) {}

  double next() {
    if (since_failure_.lap() > 60 + most_) delay_ = 0;
    return std::exchange(delay_, std::clamp(2 * delay_, most_ / 100, most_));
  }

 private:
  double most_;
  double delay_ = 0;
  Stopwatch since_failure_;
};

}  // namespace troupe
