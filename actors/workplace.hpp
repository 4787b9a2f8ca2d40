#pragma once

#include "actors/protocols/coordination.hpp"
#include "core/run/core_plan.hpp"

namespace troupe {

/// What a node gives each of its actors.
struct Workplace {
  std::shared_ptr<const RunSpec> spec;
  CourierActor courier;
  CoordinatorActor coordinator;
  /// For tests that watch learners: called on a learner's thread after each update, unless it is empty.
  std::function<void(const UpdatePath&, int64_t generation)> on_update = {};
  std::optional<CorePlan> core_plan = {};

  /// Without a plan, that of a process with every role.
  CorePlan cores() const { return core_plan ? *core_plan : plan_cores(*spec, spec->config().nodes.head()); }
};

/// The bytes of the parameters in some weights.
inline double bytes_of(const Weights& weights) {
  size_t bytes = 0;
  for (const Batch& policy : weights.policies) {
    for (const Column& column : policy.columns()) bytes += column.array.bytes().size();
  }
  return static_cast<double>(bytes);
}

}  // namespace troupe
