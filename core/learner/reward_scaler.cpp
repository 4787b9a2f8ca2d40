#include "core/learner/reward_scaler.hpp"

#include <algorithm>
#include <cmath>

#include "core/data/trajectory.hpp"
#include "core/support/error.hpp"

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
    return count_ > 0 ? Moments(count(), {mean()}, {variance() * count()}) : Moments();
  }

 private:
  size_t count_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace

RewardScaler::RewardScaler(const Training& training)
    : gamma_(training.replay ? std::nullopt : training.reward_scaling),
      by_size_(training.normalize_rewards),
      replays_(training.replay) {
  if (gamma_ && by_size_) fail("rewards are scaled by reward_scaling or by normalize_rewards, not by both");
}

void RewardScaler::count(std::span<const float> rewards, Metrics& metrics) {
  if (rewards.empty() || (!gamma_ && !by_size_)) return;
  sizes_.add(rewards);
  summary_ = sizes_.summary();
  if (summary_.largest_outlier > 0) metrics.max("reward_outlier", summary_.largest_outlier);
}

void RewardScaler::scale(const Batch& data, std::vector<float>& scaled, Metrics& metrics) {
  if (!gamma_ && !by_size_) return;
  const auto rewards = data.view<float>(column::reward);
  if (!replays_) count(rewards, metrics);
  scaled.resize(rewards.size());
  if (gamma_) return scale_by_returns(data, scaled);
  const double factor = 1 / unit().value_or(1);
  const float limit = summary_.limit;
  for (size_t i = 0; i < rewards.size(); ++i)
    scaled[i] = static_cast<float>(std::min(std::max(rewards[i], -limit), limit) * factor);
  if (unit()) metrics.mean("reward_unit", summary_.unit);
}

/// Divides by the running standard deviation of the discounted return, and clips to [-10, 10].
void RewardScaler::scale_by_returns(const Batch& trajectory, std::vector<float>& scaled) {
  const auto kind = trajectory.view<RowKind>(column::kind);
  const auto reward = trajectory.view<float>(column::reward);
  const auto lane = trajectory.view<int32_t>(column::lane);
  const auto time = trajectory.view<int32_t>(column::time);
  // A variance suffers from far smaller outliers than the loss does.
  const RewardSizes::Summary strict = sizes_.summary(100);
  const double gamma = gamma_.value_or(0);
  Spread seen;
  double running = 0;
  for (size_t i = 0; i < kind.size(); ++i) {
    if (i == 0 || kind[i - 1] != RowKind::step) running = time[i] == 0 ? 0 : running_[lane[i]];
    if (kind[i] == RowKind::cut) running_[lane[i]] = running;
    if (kind[i] != RowKind::step) continue;
    running = gamma * running + std::min(std::max(reward[i], -strict.limit), strict.limit);
    seen.add(running);
  }
  returns_.merge(seen.moments());
  // Rewards that differ by little beside their size must not all be clipped to the same.
  const double deviation = std::max(std::sqrt(returns_.variance(0)), strict.unit / 8);
  const double factor = deviation > 0 ? 1 / deviation : 0;
  const double limit = deviation > 0 ? std::min(summary_.limit * factor, 10.0) : 0;
  for (size_t i = 0; i < kind.size(); ++i)
    scaled[i] = static_cast<float>(std::min(std::max(reward[i] * factor, -limit), limit));
}

std::optional<double> RewardScaler::unit() const {
  return by_size_ && summary_.unit > 0 ? std::optional(summary_.unit) : std::nullopt;
}

void RewardScaler::set_unit(double unit) {
  if (!by_size_) return;
  sizes_ = RewardSizes(unit);
  summary_ = sizes_.summary();
}

void RewardScaler::save(Batch& state) const {
  state.add_section("reward_sizes", sizes_.state());
  if (!replays_) state.add_section("returns", returns_.state());
}

void RewardScaler::restore(const Batch& state) {
  sizes_ = RewardSizes(state.section("reward_sizes"));
  summary_ = sizes_.summary();
  if (!gamma_ && state.section("returns").empty()) return;
  returns_ = Moments(state.section("returns"));
  if (returns_.size() != 1) fail("the saved reward scaler has {} numbers, not 1", returns_.size());
}

}  // namespace troupe
