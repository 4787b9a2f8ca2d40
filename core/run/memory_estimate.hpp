#pragma once

#include "core/spec/run_spec.hpp"

namespace troupe {

/// The bytes that a run's data takes, beside the program and its libraries.
struct MemoryEstimate {
  double models = 0;
  double fragments = 0;
  double replay = 0;
  double checkpoint = 0;  ///< The copy of replay that exists while one is saved.
  double python = 0;      ///< Each process as if it had only one environment.

  double total() const { return models + fragments + replay + checkpoint + python; }
};

/// For the actors that one node runs, with each worker's environments, and an evaluation's, in that many
/// parts.
MemoryEstimate estimate_memory(const RunSpec& spec, const NodeEntry& node, size_t worker_parts = 1,
                               size_t evaluation_parts = 1);

}  // namespace troupe
