#pragma once

#include <algorithm>

#include "core/learner/training.hpp"

namespace troupe {

/// Follows `KlOptions` through the updates of one batch after another.
class KlControl {
 public:
  static constexpr double least_share = 0.01;

  /// One step at the full rate can wreck a policy that is already trained, so it `starts_low`.
  explicit KlControl(const KlOptions& options, bool starts_low = false)
      : rate_share(starts_low && options.adaptive < infinity ? least_share : 1), options_(options) {}

  bool active() const { return options_.target < infinity || adapts(); }
  bool adapts() const { return options_.adaptive < infinity; }

  void begin_batch(size_t updates) {
    planned_ = updates;
    made_ = 0;
    total_ = 0;
    had_enough_ = false;
  }

  /// `kl` is what an update measured before it moved the weights. It says nothing of the rate while the
  /// policy `is_held`.
  void observe(double kl, bool is_held = false) {
    total_ += kl;
    had_enough_ = kl > 1.5 * options_.target;
    if ((++made_ < planned_ && !had_enough_) || !adapts() || is_held) return;
    const double mean = total_ / static_cast<double>(made_);
    if (mean > 2 * options_.adaptive) rate_share = std::max(rate_share / 1.5, least_share);
    if (mean < options_.adaptive / 2) rate_share = std::min(rate_share * 1.5, 1.0);
  }

  bool had_enough() const { return had_enough_; }

  double rate_share;

 private:
  KlOptions options_;
  size_t planned_ = 0;
  size_t made_ = 0;
  double total_ = 0;
  bool had_enough_ = false;
};

}  // namespace troupe
