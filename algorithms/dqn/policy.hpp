#pragma once

#include <functional>

#include "core/algorithm/policy.hpp"

namespace troupe {

/// Takes the allowed action with the highest Q, or while exploring, with a chance of `epsilon` at the
/// weights' clock, any allowed one.
std::unique_ptr<Policy> make_epsilon_greedy_policy(const PolicyContext& context,
                                                   std::function<double(const Clock&)> epsilon);

}  // namespace troupe
