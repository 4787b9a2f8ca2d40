#pragma once

#include <map>
#include <vector>

#include "core/data/flow.hpp"
#include "core/data/metrics.hpp"
#include "core/data/moments.hpp"
#include "core/data/reward_sizes.hpp"
#include "core/learner/training.hpp"

namespace troupe {

class Algorithm;

/// Whether its `Training` has `reward_scaling`.
bool scales_rewards_by_returns(const Algorithm& algorithm);

/// Takes the environment's units out of the rewards that a learner is given, in the way that its `Training`
/// asks for. Either way, outliers are clipped first.
class RewardScaler {
 public:
  explicit RewardScaler(const Training& training);

  void count(const Readings& readings, Metrics& metrics);
  /// Writes a draw's rewards into `scaled`, unless they are to stay as they are. A trajectory's are counted
  /// first; those from replay were as they came.
  void scale(const Batch& data, std::vector<float>& scaled, Metrics& metrics);

  /// Under `normalize_rewards`, once there has been a reward.
  std::optional<double> unit() const;
  void set_unit(double unit);

  void save(Batch& state) const;
  void restore(const Batch& state);

 private:
  void count_sizes(std::span<const float> rewards, Metrics& metrics);
  void count_returns(const Readings& readings);
  double deviation_of_returns(const RewardSizes::Summary& strict) const;
  void restore_running(std::span<const double> saved);
  void scale_by_returns(const Batch& trajectory, std::vector<float>& scaled);

  std::optional<double> gamma_;
  bool by_size_;
  const ReplayPlan* replay_;
  std::optional<double> bound_;  ///< Of a return, in the unit.
  RewardSizes sizes_;
  RewardSizes::Summary summary_;
  Moments returns_{1};
  double deviation_ = 0;
  double largest_return_ = 0;
  std::map<int32_t, double> running_;  ///< By lane, the returns that are under way.
};

}  // namespace troupe
