#pragma once

// A policy does not depend on how many entities its sets have room for.

#include "core/checkpoint/checkpoint.hpp"

namespace troupe {

/// Whether two observations differ, and only in their sets' limits.
bool differ_in_limits(const Space& one, const Space& other);

/// The moments of a saved observation, for one that so differs from it.
Batch filter_for_limits(const Batch& filter, const Space& saved, const Space& own);

/// Gives a checkpoint's normalisers and replayed observations the limits of `spec`. Throws `Error` if a
/// replayed set is past its new limit.
void fit_to_limits(const RunSpec& spec, Checkpoint& checkpoint);

}  // namespace troupe
