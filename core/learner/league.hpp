#pragma once

#include <functional>

#include "core/data/flow.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// A policy's past snapshots, with how it fares against each, and its Elo rating. A snapshot keeps the rating
/// that the policy had when it was taken.
class League {
 public:
  static constexpr double first_rating = 1000;
  /// The most that one game moves the rating. A run plays thousands, so it is far below the usual 16 or 32.
  static constexpr double k_factor = 2;

  /// The spec must have a league.
  explicit League(const RunSpec& spec);

  /// Adds a snapshot of the policy's acting weights and filter, if one is due.
  void follow(const Clock& clock, const std::function<Batch()>& weights);

  /// A row for each game: the `opponent`'s env steps, and the policy's `score` of 1, 0.5 or 0. One against a
  /// snapshot that has left the pool is passed over.
  void count(const Batch& games, Metrics& metrics);

  /// A snapshot with its `env_steps`. Its probability grows with the square of its score against the policy
  /// (Vinyals et al. 2019, prioritised fictitious self-play).
  Batch draw(const Clock& clock) const;

  Batch state() const;
  /// An empty state leaves the pool empty. Throws if it does not fit the policy.
  void restore(const Batch& state);

 private:
  struct Snapshot {
    int64_t env_steps = 0;
    double rating = first_rating;
    double score = 0.5;  ///< Its own, as a running mean.
    Batch weights = {};
  };

  void shrink();

  const Config& config_;
  const PolicySpec& policy_;
  double rating_ = first_rating;
  std::vector<Snapshot> pool_;  ///< Oldest first.
};

}  // namespace troupe
