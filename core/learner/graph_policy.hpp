#pragma once

#include <functional>
#include <memory>

#include <troupe/graph.hpp>

#include "core/algorithm/policy.hpp"

namespace troupe {

/// As in `GraphAlgorithm`.
struct Acting {
  std::function<Value(Graph&, bool explore)> act;
  std::function<void(Graph&)> explain;
  std::function<void(WorkerRank, const Clock&, Metrics&)> log;
  bool is_given_actions = false;  ///< Then `act` may read those that the decisions hold.
};

std::unique_ptr<Policy> make_graph_policy(const PolicyContext& context, Acting acting);

}  // namespace troupe
