#pragma once

#include "core/data/normaliser.hpp"
#include "core/learner/training.hpp"

namespace troupe {

/// Makes a learner's `StandardisedColumn`s, and keeps their moments.
class Standardiser {
 public:
  explicit Standardiser(std::vector<StandardisedColumn> columns)
      : columns_(std::move(columns)), normalisers_(columns_.size()) {}

  /// Counts the trajectory's rows first.
  void add_columns(Batch& trajectory, const Space& observation);

  void save(Batch& state) const;
  void restore(const Batch& state);

 private:
  std::vector<StandardisedColumn> columns_;
  std::vector<Normaliser> normalisers_;
};

}  // namespace troupe
