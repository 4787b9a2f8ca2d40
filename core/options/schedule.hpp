#pragma once

#include <cstdint>
#include <vector>

namespace troupe {

/// A number that follows the env-step clock: straight lines between points, level outside them.
class Schedule {
 public:
  struct Point {
    int64_t env_steps = 0;
    double value = 0;
  };

  explicit Schedule(double constant = 0) : points_{{0, constant}} {}
  /// There must be a point, and their steps must rise.
  explicit Schedule(std::vector<Point> points) : points_(std::move(points)) {}

  double at(int64_t env_steps) const {
    if (env_steps <= points_.front().env_steps) return points_.front().value;
    for (size_t i = 1; i < points_.size(); ++i) {
      const Point& from = points_[i - 1];
      const Point& to = points_[i];
      if (env_steps >= to.env_steps) continue;
      const double share = static_cast<double>(env_steps - from.env_steps) /
                           static_cast<double>(to.env_steps - from.env_steps);
      return from.value + share * (to.value - from.value);
    }
    return points_.back().value;
  }

  const std::vector<Point>& points() const { return points_; }

 private:
  std::vector<Point> points_;
};

}  // namespace troupe
