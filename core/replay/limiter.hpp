#pragma once

#include <algorithm>
#include <cmath>

#include "core/algorithm/data_plan.hpp"

namespace troupe {

/// Keeps one shard's draws in step with its inserts, as the plan says.
class Limiter {
 public:
  explicit Limiter(const DataPlan& plan) : plan_(plan) {}

  void add(int64_t env_steps) { env_steps_ += env_steps; }

  /// Minibatches that should be drawn before more is inserted; for a queue, 1 once a batch is there.
  int64_t owed() const { return due() - drawn_; }

  void take(int64_t minibatches) {
    if (plan_.replay) {
      drawn_ += minibatches;
    } else {
      env_steps_ = 0;
    }
  }

  int64_t env_steps() const { return env_steps_; }

  /// Counts restored steps as paid for, so that a resume brings no burst of updates.
  void add_settled(int64_t env_steps) {
    add(env_steps);
    forgive();
  }

  void forgive() { drawn_ = plan_.replay ? due() : 0; }

 private:
  int64_t due() const {
    if (!plan_.replay) return env_steps_ >= plan_.batch_steps ? 1 : 0;
    const int64_t warmup = plan_.replay->warmup_steps / static_cast<int64_t>(plan_.shards());
    const auto paying = static_cast<double>(std::max<int64_t>(env_steps_ - warmup, 0));
    return static_cast<int64_t>(std::floor(paying * plan_.replay->updates_per_step + 1e-6));
  }

  const DataPlan& plan_;
  int64_t env_steps_ = 0;
  int64_t drawn_ = 0;
};

}  // namespace troupe
