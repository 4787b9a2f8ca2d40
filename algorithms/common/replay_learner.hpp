#pragma once

#include <numeric>

#include "algorithms/common/gradient_learner.hpp"

namespace troupe {

/// A learner whose draws are minibatches from a replay table, one after another.
class ReplayLearner : public GradientLearner {
 public:
  size_t prepare(const Batch& data, Metrics& /*metrics*/) final {
    data_ = data;
    return data.rows() / batch_size_;
  }

 protected:
  ReplayLearner(const LearnerContext& context, std::unique_ptr<Loss> loss, size_t batch_size,
                OptimiserOptions optimiser, std::optional<TargetOptions> targets = {})
      : GradientLearner(context, std::move(loss), std::move(optimiser), targets), batch_size_(batch_size) {}

  /// Points `rows_` at this learner's part of a minibatch.
  void choose_rows(size_t minibatch) {
    rows_.resize(shard_.end(batch_size_) - shard_.begin(batch_size_));
    std::iota(rows_.begin(), rows_.end(), minibatch * batch_size_ + shard_.begin(batch_size_));
  }

  size_t batch_size_;
};

}  // namespace troupe
