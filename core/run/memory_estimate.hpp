#pragma once

#include "core/learning/run_spec.hpp"
#include "core/run/log.hpp"

namespace troupe {

/// The bytes that a run's data takes, beside the program and its libraries.
struct MemoryEstimate {
  double models = 0;
  double fragments = 0;
  double replay = 0;
  double checkpoint = 0;  ///< The copy of replay that exists while one is saved.

  double total() const { return models + fragments + replay + checkpoint; }
};

/// For the actors that one node runs.
MemoryEstimate estimate_memory(const RunSpec& spec, const NodeEntry& node);

/// Throws `UsageError`, naming the setting, if this machine lacks the memory or the devices for a node.
/// Warns `log`, if that is given, of threads that pass the CPU limit.
void check_machine(const RunSpec& spec, const NodeEntry& node, const Log& log = {});

}  // namespace troupe
