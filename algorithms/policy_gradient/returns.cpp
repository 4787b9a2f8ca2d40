#include "algorithms/policy_gradient/returns.hpp"

#include <cmath>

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

void check_shapes(const Steps& steps, std::span<float> advantage, std::span<float> target) {
  const size_t rows = steps.kind.size();
  if (steps.reward.size() != rows || steps.value.size() != rows || advantage.size() != rows ||
      target.size() != rows) {
    fail("a trajectory's columns have different lengths");
  }
  if (rows > 0 && steps.kind.back() == RowKind::step) fail("a trajectory's last segment has no closing row");
}

}  // namespace

void gae(const Steps& steps, float gamma, float lambda, std::span<float> advantage, std::span<float> target) {
  check_shapes(steps, advantage, target);
  for (size_t i = advantage.size(); i-- > 0;) {
    if (steps.kind[i] != RowKind::step) {
      advantage[i] = target[i] = 0;
      continue;
    }
    const float delta = steps.reward[i] + gamma * steps.next_value(i) - steps.value[i];
    advantage[i] = delta + gamma * lambda * advantage[i + 1];
    target[i] = advantage[i] + steps.value[i];
  }
}

void vtrace(const Steps& steps, std::span<const float> ratio, float gamma, float lambda, VTraceLimits limits,
            std::span<float> advantage, std::span<float> target) {
  check_shapes(steps, advantage, target);
  float correction = 0;  // The next row's target less its value.
  for (size_t i = advantage.size(); i-- > 0;) {
    if (steps.kind[i] != RowKind::step) {
      advantage[i] = target[i] = correction = 0;
      continue;
    }
    const float delta = steps.reward[i] + gamma * steps.next_value(i) - steps.value[i];
    advantage[i] = delta + gamma * lambda * correction;
    correction = std::min(ratio[i], static_cast<float>(limits.rho)) * delta +
                 gamma * lambda * std::min(ratio[i], static_cast<float>(limits.c)) * correction;
    target[i] = steps.value[i] + correction;
  }
}

void standardise(std::span<float> values, std::span<const uint32_t> rows) {
  Spread spread;
  for (const uint32_t row : rows) spread.add(values[row]);
  const double mean = spread.mean();
  const double scale = 1 / (std::sqrt(spread.variance()) + 1e-8);
  for (const uint32_t row : rows) values[row] = static_cast<float>((values[row] - mean) * scale);
}

double explained_variance(std::span<const float> value, std::span<const float> target,
                          std::span<const uint32_t> rows) {
  Spread total, left;
  for (const uint32_t row : rows) {
    total.add(target[row]);
    left.add(target[row] - value[row]);
  }
  return total.variance() > 0 ? 1 - left.variance() / total.variance() : NAN;
}

void RewardScaler::scale(const Batch& trajectory, std::span<float> scaled) {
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
  const double factor = 1 / std::sqrt(returns.variance(0) + 1e-8);
  for (size_t i = 0; i < kind.size(); ++i)
    scaled[i] = std::min(std::max(static_cast<float>(reward[i] * factor), -10.0F), 10.0F);
}

}  // namespace troupe
