#pragma once

#include <string>
#include <vector>

#include <troupe/env.hpp>

#include "core/model/model_spec.hpp"

namespace troupe {

/// One policy of a run, with the agents that it plays.
struct PolicySpec {
  std::string name;
  std::vector<size_t> agents;
  AgentSpec agent;  ///< The spaces that they all have.
  bool frozen = false;
  ModelSpec model;
  Backend backend =
      Backend::fused;  ///< Workers' and evaluators'. A learner on a GPU has libtorch whatever this is.
};

}  // namespace troupe
