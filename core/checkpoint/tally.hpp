#pragma once

#include <map>

#include "core/data/flow.hpp"

namespace troupe {

/// The coordinator's counts, which a checkpoint keeps.
struct Tally {
  int64_t generation = 0;
  double seconds = 0;
  int64_t env_steps = 0;
  int64_t updates = 0;
  int64_t episodes = 0;
  int64_t worker_restarts = 0;
  std::vector<Episode> window;           ///< The latest episodes, oldest first.
  std::map<std::string, double> totals;  ///< Metrics that are summed over the whole run.
  std::map<std::string, double> latest;  ///< The last known value of each of the others.

  auto fields() {
    return std::tie(generation, seconds, env_steps, updates, episodes, worker_restarts, window, totals,
                    latest);
  }
};

}  // namespace troupe
