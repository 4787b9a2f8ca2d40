#pragma once

// The distribution of a model's policy, whichever algorithm made the model.

#include <troupe/distributions.hpp>

namespace troupe {

/// `action_distribution`, or that of a soft actor-critic. Throws if the policy is deterministic.
ProductDistribution policy_distribution(Graph& g);

/// Defines the `probabilities` of any choices; and of any continuous numbers the `mean` and `log_std`, which
/// are called `unsquashed_mean` and `unsquashed_log_std` where tanh follows.
void explain_distribution(Graph& g);

}  // namespace troupe
