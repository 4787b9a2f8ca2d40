#pragma once

#include <unordered_map>
#include <vector>

#include "core/data/moments.hpp"

namespace troupe {

/// Divides rewards by the running standard deviation of the discounted return, and clips them to [-10, 10].
class RewardScaler {
 public:
  explicit RewardScaler(double gamma) : gamma_(gamma) {}

  /// Counts the trajectory's returns first, and then scales its rewards into `scaled`.
  void scale(const Batch& trajectory, std::vector<float>& scaled);

  Moments returns{1};

 private:
  double gamma_;
  std::unordered_map<int32_t, double> running_;  ///< By lane, for episodes that were cut.
};

}  // namespace troupe
