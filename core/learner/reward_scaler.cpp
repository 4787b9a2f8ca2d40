#include "core/learner/reward_scaler.hpp"

#include <algorithm>
#include <cmath>

#include "core/data/trajectory.hpp"
#include "core/learner/graph_algorithm.hpp"
#include "core/support/error.hpp"

namespace troupe {
namespace {

/// A variance suffers from far smaller outliers than the loss does.
constexpr double strict_tolerance = 100;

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

bool scales_rewards_by_returns(const Algorithm& algorithm) {
  const auto* on_graph = dynamic_cast<const GraphAlgorithm*>(&algorithm);
  return on_graph && on_graph->training().reward_scaling;
}

RewardScaler::RewardScaler(const Training& training)
    : gamma_(training.replay ? std::nullopt : training.reward_scaling),
      by_size_(training.normalize_rewards),
      replay_(training.replay),
      bound_(replay_ && by_size_ ? training.largest_return : std::nullopt) {
  if (gamma_ && by_size_) fail("rewards are scaled by reward_scaling or by normalize_rewards, not by both");
}

void RewardScaler::count(const Readings& readings, Metrics& metrics) {
  count_sizes(readings.rewards.view<float>(), metrics);
  if (bound_) count_returns(readings);
}

/// A time limit does not end a return, since values are bootstrapped across it.
void RewardScaler::count_returns(const Readings& readings) {
  const auto rewards = readings.rewards.view<float>();
  const auto lanes = readings.lanes.view<int32_t>();
  if (lanes.size() != rewards.size())
    fail("a draw has {} rewards for {} steps", rewards.size(), lanes.size());
  const float limit = sizes_.summary(strict_tolerance).limit;
  Spread seen;
  for (size_t i = 0; i < rewards.size(); ++i) {
    double& running = running_[lanes[i] < 0 ? ~lanes[i] : lanes[i]];
    running = replay_->gamma * running + std::clamp(rewards[i], -limit, limit);
    seen.add(running);
    largest_return_ = std::max(largest_return_, std::abs(running));
    if (lanes[i] < 0) running = 0;
  }
  returns_.merge(seen.moments());
}

void RewardScaler::count_sizes(std::span<const float> rewards, Metrics& metrics) {
  if (rewards.empty() || (!gamma_ && !by_size_)) return;
  sizes_.add(rewards);
  summary_ = sizes_.summary();
  if (summary_.largest_outlier > 0) metrics.max("reward_outlier", summary_.largest_outlier);
}

void RewardScaler::scale(const Batch& data, std::vector<float>& scaled, Metrics& metrics) {
  if (!gamma_ && !by_size_) return;
  const auto rewards = data.view<float>(column::reward);
  if (!replay_) count_sizes(rewards, metrics);
  scaled.resize(rewards.size());
  if (gamma_) return scale_by_returns(data, scaled);
  const double factor = 1 / unit().value_or(1);
  const float limit = summary_.limit;
  for (size_t i = 0; i < rewards.size(); ++i)
    scaled[i] = static_cast<float>(std::min(std::max(rewards[i], -limit), limit) * factor);
  if (const auto own = unit()) metrics.mean("reward_unit", *own);
}

/// Divides by the running standard deviation of the discounted return, and clips to [-10, 10].
void RewardScaler::scale_by_returns(const Batch& trajectory, std::vector<float>& scaled) {
  const auto kind = trajectory.view<RowKind>(column::kind);
  const auto reward = trajectory.view<float>(column::reward);
  const auto lane = trajectory.view<int32_t>(column::lane);
  const auto time = trajectory.view<int32_t>(column::time);
  const RewardSizes::Summary strict = sizes_.summary(strict_tolerance);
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
  const double deviation = deviation_ = deviation_of_returns(strict);
  const double factor = deviation > 0 ? 1 / deviation : 0;
  const double limit = deviation > 0 ? std::min(summary_.limit * factor, 10.0) : 0;
  for (size_t i = 0; i < kind.size(); ++i)
    scaled[i] = static_cast<float>(std::min(std::max(reward[i] * factor, -limit), limit));
}

/// Rewards that differ by little beside their size must not all be clipped to the same.
double RewardScaler::deviation_of_returns(const RewardSizes::Summary& strict) const {
  return std::max(std::sqrt(returns_.variance(0)), strict.unit / 8);
}

std::optional<double> RewardScaler::unit() const {
  double unit = gamma_ ? deviation_ : by_size_ ? summary_.unit : 0;
  if (bound_) {
    // Other goals may pay in every step, though the episodes' own never have.
    const double relabelled =
        replay_->hindsight > 0 ? (unit > 0 ? unit : 1) / std::max(1 - replay_->gamma, 1e-3) : 0;
    unit = std::max(std::sqrt(returns_.variance(0)), std::max(largest_return_, relabelled) / *bound_);
  }
  return unit > 0 ? std::optional(unit) : std::nullopt;
}

void RewardScaler::set_unit(double unit) {
  if (!by_size_) return;
  if (bound_) {
    largest_return_ = unit * *bound_;
    return;
  }
  sizes_ = RewardSizes(unit);
  summary_ = sizes_.summary();
}

void RewardScaler::save(Batch& state) const {
  state.add_section("reward_sizes", sizes_.state());
  if (!replay_ || bound_) state.add_section("returns", returns_.state());
  if (!bound_) return;
  std::vector<double> returns{largest_return_};
  returns.reserve(1 + 2 * running_.size());
  for (const auto& [lane, running] : running_)
    returns.insert(returns.end(), {static_cast<double>(lane), running});
  state.add("running_returns", Array::of(returns));
}

/// The largest return, and then each lane with its own.
void RewardScaler::restore_running(std::span<const double> saved) {
  if (saved.size() % 2 != 1 || !std::ranges::all_of(saved, [](double x) { return std::isfinite(x); }))
    fail("the saved running returns are not an odd count of finite numbers");
  largest_return_ = saved[0];
  running_.clear();
  for (size_t at = 1; at < saved.size(); at += 2)
    running_[static_cast<int32_t>(std::clamp<double>(saved[at], 0, INT32_MAX))] = saved[at + 1];
}

void RewardScaler::restore(const Batch& state) {
  sizes_ = RewardSizes(state.section("reward_sizes"));
  summary_ = sizes_.summary();
  if (const Array* saved = state.find("running_returns")) restore_running(saved->view<double>());
  if (!gamma_ && state.section("returns").empty()) return;
  returns_ = Moments(state.section("returns"));
  if (returns_.size() != 1) fail("the saved reward scaler has {} numbers, not 1", returns_.size());
  if (gamma_) deviation_ = deviation_of_returns(sizes_.summary(strict_tolerance));
}

}  // namespace troupe
