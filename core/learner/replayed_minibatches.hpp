#pragma once

#include <algorithm>

#include "core/algorithm/data_plan.hpp"
#include "core/algorithm/learner.hpp"
#include "core/backends/executor.hpp"
#include "core/data/trajectory.hpp"

namespace troupe {

/// Deals a draw from replay out into minibatches. That has sequences one after another, and an LSTM takes
/// them step by step. For any other model, each step is a sequence of one.
class ReplayedMinibatches {
 public:
  ReplayedMinibatches(const ReplayPlan& plan, bool recurrent, Partition learner)
      : recurrent_(recurrent),
        sequences_(recurrent ? plan.sequences() : plan.batch_size),
        length_(recurrent ? plan.sequence_rows() : 1),
        learner_(learner),
        sequences_by_step_(recurrent ? length_ : 0, learner.end(sequences_) - learner.begin(sequences_)) {}

  /// Of a whole minibatch.
  size_t rows() const { return sequences_ * length_; }

  /// Lists this learner's rows of a minibatch, and returns the steps that are learnt from in all of it.
  size_t choose(const Batch& draw, size_t minibatch, std::vector<uint32_t>& own, graph::Feed& feed) const {
    own.clear();
    for_each_row(learner_,
                 [&](size_t row) { own.push_back(static_cast<uint32_t>(minibatch * rows() + row)); });
    feed.first_error = learner_.begin(sequences_) * length_;
    feed.sequences_by_step = sequences_by_step_;
    if (!recurrent_) return rows();
    const auto trained = draw.view<uint8_t>(column::trained).subspan(minibatch * rows(), rows());
    return std::max<size_t>(static_cast<size_t>(std::ranges::count(trained, 1)), 1);
  }

  /// Puts a number for each row, as all the learners took them, back in the draw's order.
  void put_in_order(std::span<const float> taken, std::vector<float>& ordered) const {
    ordered.resize(taken.size());
    size_t at = 0;
    for (size_t rank = 0; rank < learner_.count && !taken.empty(); ++rank)
      for_each_row({rank, learner_.count}, [&](size_t row) { ordered[row] = taken[at++]; });
  }

 private:
  template <class Visit>
  void for_each_row(Partition learner, const Visit& visit) const {
    const size_t end = learner.end(sequences_);
    for (size_t step = 0; step < length_; ++step) {
      for (size_t sequence = learner.begin(sequences_); sequence < end; ++sequence)
        visit(sequence * length_ + step);
    }
  }

  bool recurrent_;
  size_t sequences_;
  size_t length_;
  Partition learner_;
  std::vector<size_t> sequences_by_step_;
};

}  // namespace troupe
