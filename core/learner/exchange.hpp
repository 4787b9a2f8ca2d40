#pragma once

#include <functional>
#include <map>
#include <optional>

#include "core/algorithm/learner.hpp"

namespace troupe {

/// One learner's term of an update, or some of its numbers, or a sum of those.
struct Share {
  std::vector<Batch> gradients;  ///< One for each policy, empty where it has no part in the update.
  Metrics metrics;               ///< What callbacks logged about its rows.

  auto fields() { return std::tie(gradients, metrics); }
};

/// Each number is added in the order given.
Share sum_of(std::span<const Share> shares);

/// What one learner sends another.
struct GradientPart {
  int64_t update = 0;
  size_t rank = 0;      ///< The sender's.
  bool is_sum = false;  ///< Everybody's terms of the sender's part, or else the sender's of the receiver's.
  Share share;
  int64_t generation = 0;

  auto fields() { return std::tie(update, rank, is_sum, share, generation); }
};

/// One learner's side of an all-reduce. Each learner sums one part of the gradient, by rank, and then gives
/// it to the others, so none sends as much as two gradients. Two learners swap whole ones, which is no more
/// bytes and one wait less. The bits are those of `sum_of` either way.
class Exchange {
 public:
  using Send = std::function<void(size_t to, const GradientPart&)>;

  Exchange(Partition place, int64_t generation, Send send)
      : place_(place), generation_(generation), send_(std::move(send)) {}

  void begin(int64_t update, const Share& own);
  /// It may be for the next update, since no learner is more than one ahead. Another generation's is dropped.
  void take(const GradientPart& part);
  /// The whole sum, once all of it has come. It logs how many gradients' worth this learner has sent.
  std::optional<Share> finish(Metrics& metrics);

 private:
  /// By update, then rank.
  using Arrivals = std::map<int64_t, std::map<size_t, Share>>;

  bool swaps() const { return place_.count == 2; }
  void give(size_t to, bool is_sum, Share share);
  std::optional<std::vector<Share>> take_complete(Arrivals& arrivals) const;

  Partition place_;
  int64_t generation_;
  Send send_;
  int64_t update_ = 0;
  Arrivals terms_, sums_;
  Metrics called_back_;
  size_t own_numbers_ = 0;
  size_t sent_numbers_ = 0;
};

}  // namespace troupe
