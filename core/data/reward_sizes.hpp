#pragma once

#include <array>
#include <cmath>

#include "core/data/batch.hpp"

namespace troupe {

/// The sizes of a run's rewards other than 0, counted by their power of two. They give a unit to learn in,
/// and tell outliers from outcomes that are only rare and large.
///
/// The `n`th largest reward is an outlier if it is over `tolerance * n^2` times the size that 95% stay under.
/// So what recurs soon counts in full, unless it is beyond all proportion.
class RewardSizes {
 public:
  /// For what is learnt from.
  static constexpr double usual_tolerance = 1e4;

  RewardSizes() = default;
  /// As if a thousand rewards of this size had come.
  explicit RewardSizes(double unit);
  /// From `state()`.
  explicit RewardSizes(const Batch& state);

  void add(std::span<const float> rewards);

  struct Summary {
    double unit = 0;         ///< Their root mean square, without the outliers; 0 until there is a reward.
    float limit = INFINITY;  ///< What outliers are clipped to: ten times the largest other reward.
    double largest_outlier = 0;
  };
  Summary summary(double tolerance = usual_tolerance) const;

  /// Empty until there is a reward.
  Batch state() const;

 private:
  struct Bin {
    double count = 0;
    double squares = 0;
    double largest = 0;
  };

  Bin& bin_of(float size);

  std::array<Bin, 256> bins_;
};

}  // namespace troupe
