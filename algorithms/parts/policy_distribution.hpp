#pragma once

// The distribution of a model's policy, whichever algorithm made the model.

#include <troupe/distributions.hpp>

namespace troupe {

/// `action_distribution`, or that of a soft actor-critic. Throws if the policy is deterministic.
ProductDistribution policy_distribution(Graph& g);

/// An algorithm whose model does not show its distribution.
class HasOwnDistribution {
 public:
  virtual ~HasOwnDistribution() = default;

  /// Throws if it has none.
  virtual ProductDistribution distribution(Graph& g) const = 0;
};

/// Defines the `probabilities` of any choices; and of any continuous numbers the `mean` and `log_std`, which
/// are called `unsquashed_mean` and `unsquashed_log_std` where tanh follows.
void explain_distribution(Graph& g, const ProductDistribution& whole);

}  // namespace troupe
