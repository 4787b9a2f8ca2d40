#pragma once

#include <optional>

#include "actors/coordinator/jobs.hpp"

namespace troupe {

/// What a run starts from, all read and checked before any actor is spawned.
struct Provisions {
  std::optional<Checkpoint> checkpoint;
  std::vector<Batch> first_weights;
  Batch data_set;
  bool held = false;           ///< Whether it starts paused.
  bool has_inherited = false;  ///< Whether the spec has all that it takes from earlier runs.
};

/// What the coordinator lends to the parts that manage actors for it.
struct JobContext {
  CoordinatorActor::pointer self;
  std::shared_ptr<const RunSpec> spec;
  CourierActor courier;
  const Roster& roster;
  Jobs& jobs;
  Tally& tally;
  /// Spends one restart of the budget on a failed worker. False if it is not to be replaced there.
  std::function<bool(const Failure&)> may_restart;
};

}  // namespace troupe
