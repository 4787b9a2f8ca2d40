#pragma once

#include <span>
#include <vector>

#include "core/data/batch.hpp"

namespace troupe {

/// The running count, mean and variance of a vector (Welford's method; merged by Chan's).
class Moments {
 public:
  explicit Moments(size_t size = 0) : mean_(size), squares_(size) {}
  /// From `state()`.
  explicit Moments(const Batch& state);

  template <class T>
  void add(const T* values) {
    const double share = 1 / ++count_;
    for (size_t i = 0; i < mean_.size(); ++i) {
      const double distance = values[i] - mean_[i];
      mean_[i] += distance * share;
      squares_[i] += distance * (values[i] - mean_[i]);
    }
  }

  /// Adds the observation of each step of a trajectory.
  void add_steps(const Batch& trajectory);

  void merge(const Moments& other);

  size_t size() const { return mean_.size(); }
  double count() const { return count_; }
  double mean(size_t i) const { return mean_[i]; }
  /// The population variance.
  double variance(size_t i) const { return count_ > 0 ? squares_[i] / count_ : 0; }

  Batch state() const;

  auto fields() { return std::tie(count_, mean_, squares_); }

 private:
  double count_ = 0;
  std::vector<double> mean_;
  std::vector<double> squares_;
};

}  // namespace troupe
