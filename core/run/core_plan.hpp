#pragma once

#include "core/rollout/fragment_source.hpp"

namespace troupe {

/// How one node uses its cores. None of this changes what is learnt, so each node and each resume has its
/// own.
struct CorePlan {
  size_t cores = 1;
  WorkerThreads worker = {};  ///< Of each worker.
  size_t inference_threads = 1;
  size_t learner_threads = 1;
  size_t evaluation_processes = 1;
  size_t all_threads = 0;  ///< That compute, with two for the node's other actors.
  std::string limit = {};  ///< Why `auto` divides the environments no further, unless for lack of cores.

  std::string describe(const NodePlan& node) const;
};

/// `budget` is the most threads that the node may have, or 0. It takes away only what `auto` would add.
CorePlan plan_cores(const RunSpec& spec, const NodeEntry& node, size_t budget = 0);

}  // namespace troupe
