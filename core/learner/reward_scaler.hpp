#pragma once

#include <unordered_map>
#include <vector>

#include "core/data/metrics.hpp"
#include "core/data/moments.hpp"
#include "core/data/reward_sizes.hpp"
#include "core/learner/training.hpp"

namespace troupe {

/// Takes the environment's units out of the rewards that a learner is given, in the way that its `Training`
/// asks for. Either way, outliers are clipped first.
class RewardScaler {
 public:
  explicit RewardScaler(const Training& training);

  void count(std::span<const float> rewards, Metrics& metrics);
  /// Writes a draw's rewards into `scaled`, unless they are to stay as they are. A trajectory's are counted
  /// first; those from replay were as they came.
  void scale(const Batch& data, std::vector<float>& scaled, Metrics& metrics);

  /// Under `normalize_rewards`, once there has been a reward.
  std::optional<double> unit() const;
  void set_unit(double unit);

  void save(Batch& state) const;
  void restore(const Batch& state);

 private:
  void scale_by_returns(const Batch& trajectory, std::vector<float>& scaled);

  std::optional<double> gamma_;
  bool by_size_;
  bool replays_;
  RewardSizes sizes_;
  RewardSizes::Summary summary_;
  Moments returns_{1};
  std::unordered_map<int32_t, double> running_;  ///< By lane, for episodes that were cut.
};

}  // namespace troupe
