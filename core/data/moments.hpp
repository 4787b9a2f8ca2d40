#pragma once

#include <span>
#include <vector>

#include "core/data/batch.hpp"

namespace troupe {

/// The running count, mean and variance of a vector (Welford's method; merged by Chan's).
class Moments {
 public:
  /// That of moments which state none.
  static constexpr double usual_epsilon = 1e-8;

  explicit Moments(size_t size = 0) : mean_(size), squares_(size) {}
  /// `squares` are the variances times the count.
  Moments(double count, std::vector<double> mean, std::vector<double> squares, double epsilon = usual_epsilon)
      : count_(count), mean_(std::move(mean)), squares_(std::move(squares)), epsilon_(epsilon) {}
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

  void merge(const Moments& other);

  size_t size() const { return mean_.size(); }
  double count() const { return count_; }
  double mean(size_t i) const { return mean_[i]; }
  /// The population variance.
  double variance(size_t i) const { return count_ > 0 ? squares_[i] / count_ : 0; }
  /// What `scale` adds to a variance. Anything but 0 ties the result to the numbers' units.
  double epsilon() const { return epsilon_; }
  /// One over the standard deviation; or 0 where there is none, so that such a number is not seen.
  float scale(size_t i) const;

  Batch state() const;

 private:
  double count_ = 0;
  std::vector<double> mean_;
  std::vector<double> squares_;
  double epsilon_ = usual_epsilon;
};

}  // namespace troupe
