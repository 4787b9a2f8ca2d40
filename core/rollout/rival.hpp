#pragma once

#include "core/spec/run_spec.hpp"

namespace troupe {

enum class Behaviour : uint8_t { greedy, explore, random };

/// A policy that stands in for some agents' own, and is not learnt from: a snapshot, or another run's.
struct Rival {
  /// For up to `rows` agents at once. The spec must outlive it.
  Rival(const RunSpec& spec, size_t index, Behaviour behaviour, size_t rows, size_t worker = 0)
      : spec(spec.policies[index]),
        behaviour(behaviour),
        policy(spec.algorithm(index).make_policy({this->spec, behaviour == Behaviour::explore,
                                                  worker % spec.config().total_workers(),
                                                  spec.config().total_workers()})),
        layout(this->spec.agent.observation),
        decisions(policy->make_decisions(rows)),
        lanes(rows) {}

  const PolicySpec& spec;
  Behaviour behaviour;
  std::unique_ptr<Policy> policy;
  ObservationLayout layout;
  Decisions decisions;
  std::vector<size_t> lanes;  ///< The one that each row is for.
};

}  // namespace troupe
