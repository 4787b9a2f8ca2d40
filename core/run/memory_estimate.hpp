#pragma once

#include "core/learning/run_spec.hpp"

namespace troupe {

/// The bytes that a run's data takes, beside the program and its libraries.
struct MemoryEstimate {
  double models = 0;
  double fragments = 0;
  double replay = 0;
  double checkpoint = 0;  ///< The copy of replay that exists while one is saved.

  double total() const { return models + fragments + replay + checkpoint; }
};

MemoryEstimate estimate_memory(const RunSpec& spec);

/// The machine's memory in bytes, or its container's limit where that is lower.
double memory_limit();

/// Throws `UsageError`, naming the setting that costs most, if the run cannot fit in this machine.
void check_memory(const RunSpec& spec);

}  // namespace troupe
