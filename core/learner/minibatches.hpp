#pragma once

#include <vector>

#include "core/algorithm/learner.hpp"
#include "core/data/trajectory.hpp"

namespace troupe {

/// Deals a trajectory's steps out into shuffled minibatches.
class Minibatches {
 public:
  /// `longest` is that of a sequence of steps that are trained on together: 1, unless the model is recurrent.
  Minibatches(size_t size, size_t longest) : size_(size), longest_(longest) {}

  void take(std::span<const RowKind> kind);

  size_t steps() const { return steps_; }
  size_t per_epoch() const { return per_epoch_; }

  /// Lists one learner's `rows` of a minibatch, and returns the steps in all of it. The first of each epoch
  /// shuffles.
  size_t choose(size_t minibatch, Partition learner, Rng& rng, std::vector<uint32_t>& rows);
  /// Lists the rows of all the sequences. A segment's last sequence takes its closing row along.
  void choose_all(std::span<const RowKind> kind, std::vector<uint32_t>& rows);
  /// How those rows are packed, as in `graph::Feed`.
  std::span<const size_t> sequences_by_step() const { return sequences_by_step_; }

 private:
  struct Sequence {
    uint32_t first;
    uint32_t length;
  };

  void pack(std::span<const Sequence> sequences, std::vector<uint32_t>& rows);

  size_t size_;
  size_t longest_;
  size_t steps_ = 0;
  size_t per_epoch_ = 0;
  std::vector<Sequence> sequences_;  ///< In this epoch's order.
  std::vector<Sequence> sorted_;
  std::vector<size_t> sequences_by_step_;
};

}  // namespace troupe
