#pragma once

// Your own algorithm: `Algorithm`, `Learner`, `Policy`, `DataPlan` and `register_algorithm`, with
// `GradientLearner` and the policy-gradient loss to build on.

#include "algorithms/common/gradient_learner.hpp"
#include "algorithms/common/model_building.hpp"
#include "algorithms/policy_gradient/loss.hpp"
#include "core/data/trajectory.hpp"
