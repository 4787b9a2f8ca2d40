#include "algorithms/common/reward_scaler.hpp"

#include <cmath>

#include "core/data/trajectory.hpp"

namespace troupe {
namespace {

/// A mean and variance in one pass, with no division on the way. The sums are taken about the first
/// value, so that a large mean costs no precision.
class Spread {
 public:
  void add(double value) {
    if (count_ == 0) origin_ = value;
    ++count_;
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
  }

  double count() const { return static_cast<double>(count_); }
  double mean() const { return origin_ + sum_ / count(); }
  double variance() const { return std::max(squares_ - sum_ * sum_ / count(), 0.0) / count(); }

  Moments moments() const {
    Moments moments;
    if (count_ > 0)
      moments.fields() = std::tuple(count(), std::vector{mean()}, std::vector{variance() * count()});
    return moments;
  }

 private:
  size_t count_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace

void RewardScaler::scale(const Batch& trajectory, std::vector<float>& scaled) {
  const auto kind = trajectory.view<RowKind>(column::kind);
  const auto reward = trajectory.view<float>(column::reward);
  const auto lane = trajectory.view<int32_t>(column::lane);
  const auto time = trajectory.view<int32_t>(column::time);
  Spread seen;
  double running = 0;
  for (size_t i = 0; i < kind.size(); ++i) {
    if (i == 0 || kind[i - 1] != RowKind::step) running = time[i] == 0 ? 0 : running_[lane[i]];
    if (kind[i] == RowKind::cut) running_[lane[i]] = running;
    if (kind[i] != RowKind::step) continue;
    running = gamma_ * running + reward[i];
    seen.add(running);
  }
  returns.merge(seen.moments());
  scaled.resize(kind.size());
  const double factor = 1 / std::sqrt(returns.variance(0) + 1e-8);
  for (size_t i = 0; i < kind.size(); ++i)
    scaled[i] = std::min(std::max(static_cast<float>(reward[i] * factor), -10.0F), 10.0F);
}

}  // namespace troupe
