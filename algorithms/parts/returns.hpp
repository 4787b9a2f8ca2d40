#pragma once

// Returns and advantages over a trajectory (see `RowKind`), for `GraphAlgorithm::prepare`. `value` is that of
// every row's observation, closing rows included.

#include <troupe/graph.hpp>

namespace troupe {

struct Estimate {
  Value advantage;
  Value target;  ///< For the critic.
};

/// The TD error: the reward plus the discounted value of what the step led to, less its own value. Nothing
/// follows a termination, while a truncated or cut episode goes on. It is 0 in a closing row.
Value td_error(Graph& g, const Value& value, double gamma);

/// Generalised advantage estimation (Schulman et al. 2016, eq. 16).
Estimate gae(Graph& g, const Value& value, double gamma, double lambda);

/// The same for rewards other than the trajectory's.
Estimate gae(Graph& g, const Value& reward, const Value& value, double gamma, double lambda);

struct VTraceLimits {
  double rho = 1;
  double c = 1;
};

/// V-trace (Espeholt et al. 2018, eq. 1 and remark 2), where `ratio` is each action's probability under the
/// learner's policy over that under the worker's. The advantage is not yet multiplied by rho. With every
/// ratio 1, it equals `gae`.
Estimate vtrace(Graph& g, const Value& value, const Value& ratio, double gamma, double lambda,
                VTraceLimits limits);

/// Shifted and scaled to mean 0 and standard deviation 1 over the steps. Equal values all become 0, but a
/// lone one stays as it is. A standard deviation below `least` counts as that.
Value standardised(Graph& g, const Value& x, double least = 0);

/// The share of the targets' variance that the values account for; 0 if they have none.
Value explained_variance(Graph& g, const Value& value, const Value& target);

}  // namespace troupe
