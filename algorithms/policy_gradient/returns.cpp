#include "algorithms/policy_gradient/returns.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace troupe {
namespace {

struct Spread {
  double mean = 0;
  double variance = 0;
};

template <class Value>
Spread spread_of(std::span<const uint32_t> rows, Value value) {
  Spread spread;
  for (const uint32_t row : rows) spread.mean += value(row);
  spread.mean /= static_cast<double>(rows.size());
  for (const uint32_t row : rows) spread.variance += (value(row) - spread.mean) * (value(row) - spread.mean);
  spread.variance /= static_cast<double>(rows.size());
  return spread;
}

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
  const auto [mean, variance] = spread_of(rows, [&](uint32_t row) { return values[row]; });
  const double scale = 1 / (std::sqrt(variance) + 1e-8);
  for (const uint32_t row : rows) values[row] = static_cast<float>((values[row] - mean) * scale);
}

double explained_variance(std::span<const float> value, std::span<const float> target,
                          std::span<const uint32_t> rows) {
  const double total = spread_of(rows, [&](uint32_t row) { return target[row]; }).variance;
  const double left = spread_of(rows, [&](uint32_t row) { return target[row] - value[row]; }).variance;
  return total > 0 ? 1 - left / total : NAN;
}

void RewardScaler::scale(const Batch& trajectory, std::span<float> scaled) {
  const auto kind = trajectory.view<RowKind>(column::kind);
  const auto reward = trajectory.view<float>(column::reward);
  const auto lane = trajectory.view<int32_t>(column::lane);
  const auto time = trajectory.view<int32_t>(column::time);
  double running = 0;
  for (size_t i = 0; i < kind.size(); ++i) {
    if (i == 0 || kind[i - 1] != RowKind::step) running = time[i] == 0 ? 0 : running_[lane[i]];
    if (kind[i] == RowKind::cut) running_[lane[i]] = running;
    if (kind[i] != RowKind::step) continue;
    running = gamma_ * running + reward[i];
    returns.add(&running);
  }
  const double factor = 1 / std::sqrt(returns.variance(0) + 1e-8);
  for (size_t i = 0; i < kind.size(); ++i)
    scaled[i] = static_cast<float>(std::clamp(reward[i] * factor, -10.0, 10.0));
}

}  // namespace troupe
