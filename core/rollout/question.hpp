#pragma once

#include <memory>
#include <vector>

#include "core/algorithm/policy.hpp"

namespace troupe {

/// One group of a worker's environments asks central inference for actions, and gets this back with them in
/// it. It points at nothing of the worker's, who may be gone by then.
struct Question {
  size_t worker = 0;
  size_t group = 0;
  std::shared_ptr<const Weights> weights;  ///< The oldest that it may be answered with.
  std::vector<Decisions> decisions;        ///< By policy.
  std::vector<std::vector<Rng>> streams;   ///< By policy and row, in place of the decisions' own.
  size_t batch = 0;                        ///< The rows of all the questions that it was answered with.
};

}  // namespace troupe
